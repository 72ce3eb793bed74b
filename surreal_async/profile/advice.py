"""What a profile's figures add up to, in sentences."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from surreal_async.wording import Figures

GOOD_SHARE = 0.9

Points: TypeAlias = Sequence[Figures]


def best_point(points: Points) -> Figures | None:
    """The largest fleet that the model drives, with the most current answers. A saturated client proves nothing."""
    good = [one for one in points if one["model_share"] >= GOOD_SHARE and not one["client_saturated"]]
    return max(good, key=lambda one: (one["vehicles"], one["current_share"]), default=None)


def recommended(points: Points) -> Figures | None:
    """A tuned fleet if any will do, since that is how `surreal run` drives."""
    return best_point([one for one in points if one["mode"] == "tuned"]) or best_point(points)


def recommend(points: Points, exams: dict[str, Any]) -> list[str]:
    """For each model, the answer and then its caveats."""
    lines = []
    for model in dict.fromkeys(one["model"] for one in points):
        own = [one for one in points if one["model"] == model]
        lines += [_capacity(model, own), *_remedies(own), *([_exam(exams[model])] if model in exams else [])]
    return lines or ["No fleet was measured."]


def describe_point(point: Figures) -> str:
    cars = "1 car" if point["vehicles"] == 1 else f"{point['vehicles']} cars"
    return f"{cars}, {point['mode']}, budget {point['budget_s']:g} s"


def _how_well(point: Figures) -> str:
    cost_usd = point["cost_usd_per_hour"]
    cost = f"about ${cost_usd:,.2f} an hour" if cost_usd else "no metered cost"
    shares = f"model_share {point['model_share']:.2f} (fresh {point['fresh_share']:.2f})"
    return f"{shares}, current_share {point['current_share']:.2f}, {cost}"


def _capacity(model: str, points: Points) -> str:
    raw = [one for one in points if one["mode"] == "raw"]
    if (best := recommended(points)) is None:
        nearest = max(points, key=lambda one: one["model_share"])
        return (
            f"{model}: no fleet is shown to reach a model_share of {GOOD_SHARE} with the client keeping up. "
            f"The nearest is {describe_point(nearest)}: {_how_well(nearest)}."
        )
    flags = f"--vehicles {best['vehicles']} --set decisions.budget_s={best['budget_s']:g}"
    line = f"{model} drives {describe_point(best)}: {_how_well(best)}."
    line += f" Give surreal run the same model, map and settings, and {flags}"
    line += " --set decisions.reuse=never." if best["mode"] == "raw" else "."
    if larger := [one["vehicles"] for one in points if one["vehicles"] > best["vehicles"]]:
        line += f" The next size tried was {min(larger)}."
    else:
        line += " No larger fleet was tried, so the limit may be higher: profile again with larger --vehicles."
    if raw and best["mode"] == "tuned":
        alone = best_point(raw)
        size = alone["vehicles"] if alone else "none of the sizes tried"
        line += f" With a request for each decision and no reuse, it drives {size}."
    return line


def _remedies(points: Points) -> list[str]:
    lines = [
        f"{describe_point(one)} measures this machine, not the endpoint: {one['client_saturated']}."
        for one in points
        if one["client_saturated"]
    ]
    lightest = min(points, key=lambda one: (one["vehicles"], -one["budget_s"]))
    p90_ms = lightest["answered_ms"]["p90"]
    if p90_ms is not None and p90_ms > 1000 * lightest["budget_s"]:
        lines.append(f"Even the smallest fleet's answers miss the budget (p90 {p90_ms / 1000:.1f} s): try --budgets.")
    if any(one["sources"]["reused"] and one["model_share"] < GOOD_SHARE for one in points):
        lines.append("A tuned fleet that fell short may do better with more answers stored: try a longer --warm-up.")
    if any(one["rate_limit_per_s"] and one["fresh_share"] < GOOD_SHARE for one in points):
        lines.append(
            "The rate of requests is limited. For more fresh answers, try --set decisions.drivers_per_request=8."
        )
    return lines


def _exam(exam: Figures) -> str:
    constant = exam["best_constant"]
    line = (
        f"Its exam score is {exam['score']:.0%} of {exam['scenes']} scenes, "
        f"beside {constant['score']:.0%} for always answering {constant['action']}."
    )
    if exam["unanswered"]:
        line += f" {exam['unanswered']} got no usable answer."
    return line if exam["score"] > constant["score"] else f"{line} That is no better: choose another model or prompt."
