"""The parts of a report below its replay."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from surreal_async.views.axes import Axis
from surreal_async.views.charts import bars, distributions
from surreal_async.views.footage import Footage
from surreal_async.views.headline import guidelines_table, latency_chart, sources_chart
from surreal_async.views.markup import Content, Html
from surreal_async.views.page import code, folded, grid, note, number, paragraph, percent, section, table
from surreal_async.wording import Figures, describe_changes, describe_clock

_POINTS = 60
_MOST_ROUNDS = 200
_SITES = {"ours": "this run", "lankershim": "humans, Lankershim", "i80": "humans, I-80"}
_UNITS = {"s": "seconds", "m": "metres"}
_PRIVATE_KEYS = ("out", "base_url", "headers", "extra_body")  # a report is made to be shared


def decisions_section(summary: Figures, footage: Footage, budget_s: float | None) -> Html:
    outcomes = summary.get("decisions", {}).get("outcomes", {})
    t_s, latencies_ms = np.array(sorted(footage.thoughts.latencies)).reshape(-1, 2).T
    slots = min(max(len(t_s) // 5, 1), _POINTS)
    groups = [group for group in np.array_split(np.arange(len(t_s)), slots) if len(group)]
    spread = [dict(zip(("p50", "p99"), np.percentile(latencies_ms[one], [50, 99]), strict=True)) for one in groups]
    levels = np.linspace(0, 100, 101).tolist()
    quantiles = np.percentile(latencies_ms, levels).tolist() if len(t_s) else None
    charts = grid(
        sources_chart(*footage.sources_over_time(_POINTS)),
        latency_chart([float(t_s[group].mean()) for group in groups], spread, budget_s),
        distributions("Latency of all requests", levels, {"requests": quantiles}, Axis("ms", low=0)),
        bars("Actions", _largest_first(summary["actions"]), Axis("share of driving time", share=True)),
        bars("How decisions ended", _largest_first(outcomes), Axis("decisions")),
        bars("Tokens", _largest_first(summary.get("tokens", {})), Axis("tokens")),
    )
    error = summary.get("decisions", {}).get("last_error")
    return section("Who decided, and how fast", charts, note(f"Last error: {error}") if error else None)


def humans_section(humanness: Figures | None) -> Html | None:
    if not humanness:
        return None
    charts = [
        distributions(
            one["label"],
            humanness["percentiles"],
            {name: one["quantiles"][site] for site, name in _SITES.items()},
            Axis(_UNITS.get(one["unit"], one["unit"]), low=0),
            f"{one['samples']:,} samples" + (f", {one['distance']:.2f} SD from Lankershim" if one["samples"] else ""),
        )
        for one in humanness["features"].values()
    ]
    motion = [
        [f"{one['label']}, {one['unit']}", one["p95"], f"{one['lower_p95']} to {one['upper_p95']}", one["verdict"]]
        for one in humanness["motion"].values()
    ]
    return section(
        "How human the driving was",
        paragraph("Each distance is the area between two curves, in standard deviations (SD) of the humans."),
        grid(*charts),
        table(["95th percentile of", "This run", "Humans", "This run is"], motion),
        note(humanness["credit"]),
    )


def rounds_section(rounds: Sequence[Figures], model: Figures, guidelines: Mapping[str, Any]) -> Html:
    reviews = {one["after_round"]: one["review"] for one in guidelines.get("rounds", ())}
    columns: dict[str, list[Content]] = {}
    for one in rounds[-_MOST_ROUNDS:]:
        for heading, value in _round_cells(one, model, reviews.get(one["round"])):
            columns.setdefault(heading, []).append(value)
    return section(
        "Round by round",
        note(f"The last {_MOST_ROUNDS} of {len(rounds):,}; see summary.json.") if len(rounds) > _MOST_ROUNDS else None,
        table(list(columns), zip(*columns.values(), strict=True)) if rounds else note("No round was recorded."),
        guidelines_table(guidelines) if model["provider"] != "none" else None,
    )


def settings_section(info: Figures, summary: Figures) -> Html:
    config = info["config"]
    row = [
        info["llm"]["label"],
        "CARLA server" if info["world"] == "carla" else "embedded",
        "another client's" if config["follow"] else config["clock"],
        describe_clock(summary) if "ticks" in summary else None,
        "on" if config["fleet"]["guard"] else "off",
        config["seed"],
    ]
    return section(
        "Settings",
        table(["Model", "World", "Clock", "Pace", "Guard", "Seed"], [row]),
        folded("The config", code(orjson.dumps(_public(config), option=orjson.OPT_INDENT_2).decode())),
        note(", ".join(f"{name} {version}" for name, version in info["versions"].items())),
    )


def _round_cells(figures: Figures, model: Figures, review: Figures | None) -> Iterator[tuple[str, Content]]:
    yield "Round", figures["round"] if figures["complete"] else f"{figures['round']} (cut short)"
    yield "Driven", number(figures["vehicle_km"], "km")
    yield "Speed", number(figures["mean_speed_kmh"], "km/h")
    yield "Collisions", figures["collisions"]
    yield "Overrides", figures["overrides"]
    yield "Hard brakes", figures["hard_brakes"]
    if model["provider"] != "none":
        yield "In charge", f"{percent(figures['model_share'])} ({percent(figures['sources']['fresh'])} fresh)"
        yield "Latency p50", number((figures["latency_ms"] or {}).get("p50"), "ms")
        yield "Coach", (describe_changes(review) or review["status"]) if review else None


def _largest_first(values: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(((name, value) for name, value in values.items() if value), key=lambda item: -item[1]))


def _public(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _public(inner) for key, inner in value.items() if key not in _PRIVATE_KEYS}
