"""A profile's tables as text, the same in the terminal and on the page."""

from collections.abc import Mapping

from surreal_async.profile.advice import Points, describe_point
from surreal_async.profile.latency import LEVELS, STAGES
from surreal_async.views.page import Table, number
from surreal_async.wording import Figures

NEVER = "never"
KEY = (
    'Fleet: cars, mode and budget; "!" marks a saturated client. Raw sends a request for each decision; tuned is '
    "what surreal run does.",
    f'Times are in ms from the observation. "{NEVER}": the percentile falls among decisions that were unsent, failed '
    "or still unanswered at the end. Reused and joined decisions ask nothing, and are in the outcomes alone.",
    "Good/s: fresh answers within the budget. Model: share of driving time under the model's answers; Fresh: under "
    "the driver's own; Current: under one to the present scene. Age: median age of the action in force.",
)


def speed(points: Points) -> Table:
    def cells(one: Figures) -> list[str]:
        action = one["latency_ms"]["action"]
        rates = [number(one["requests_per_s"]), number(one["goodput_per_s"])]
        return [*rates, *_levels(action), f"{action['missing']}/{action['count']}"]

    headings = ["Fleet", "Req/s", "Good/s", *LEVELS, "Never"]
    return Table("Observation to action", headings, [[_name(one), *cells(one)] for one in points])


def medians(points: Points) -> Table:
    def cells(one: Figures) -> list[str]:
        return [_levels(spread)[0] for spread in (*one["latency_ms"].values(), one["inter_token_ms"])]

    headings = ["Fleet", *(stage.replace("_", " ").capitalize() for stage in STAGES), "Between tokens"]
    return Table("Median time to each stage", headings, [[_name(one), *cells(one)] for one in points])


def driving(points: Points) -> Table:
    def cells(one: Figures) -> list[str]:
        shares = [f"{one[name]:.2f}" for name in ("model_share", "fresh_share", "current_share")]
        counts = [str(one["overrides"]), str(one["collisions"])]
        return [*shares, number(one["action_age_ms"]["p50"]), *counts, f"{one['cost_usd_per_hour']:,.2f}"]

    headings = ["Fleet", "Model", "Fresh", "Current", "Age ms", "Overrides", "Crashes", "$/h"]
    return Table("Driving", headings, [[_name(one), *cells(one)] for one in points])


def outcomes(points: Points) -> Table:
    def cells(one: Figures) -> list[str]:
        cached = "unknown" if one["cached_share"] is None else f"{one['cached_share']:.0%}"
        return [_counts(one["outcomes"]), _counts(one["causes"]), str(one["unsent"]), cached]

    headings = ["Fleet", "Outcomes", "Errors by cause", "Unsent", "Cached tokens"]
    return Table("Outcomes", headings, [[_name(one), *cells(one)] for one in points])


def stages(point: Figures) -> Table:
    spreads = {
        **{stage.replace("_", " "): spread for stage, spread in point["latency_ms"].items()},
        "action, of those answered": point["answered_ms"],
        "between tokens (each request's mean)": point["inter_token_ms"],
        "age of the action in force": point["action_age_ms"],
    }
    rows = [[name, *_levels(one), str(one["count"]), str(one["missing"])] for name, one in spreads.items()]
    return Table(describe_point(point), ["Until", *LEVELS, "Count", "Never"], rows)


def _name(point: Figures) -> str:
    return f"{point['vehicles']} {point['mode']} {point['budget_s']:g}s" + ("!" if point["client_saturated"] else "")


def _levels(spread: Figures) -> list[str]:
    return [NEVER if spread["count"] and spread[level] is None else number(spread[level]) for level in LEVELS]


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
