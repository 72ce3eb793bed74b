"""What a run's page opens with, and the parts that the report and the live page both show."""

from collections.abc import Mapping, Sequence
from typing import Any

from fleet.agents.guidelines import Book, Guideline
from surreal_async.views.axes import Axis
from surreal_async.views.charts import Series, lines, shares
from surreal_async.views.markup import Html
from surreal_async.views.page import MISSING, Figure, Tone, badge, figures, note, number, percent, table
from surreal_async.wording import Figures, counted, duration

SOURCE_ORDER = ("fresh", "reused", "held", "default")
TIME = Axis("simulated time, s")

_STATUS_TONES: dict[str, Tone] = {"kept": "good", "trial": "warn", "dropped": "bad"}


def driver_name(model: Figures) -> str:
    if model["provider"] == "none":
        return "Rules, with no model,"
    return model["label"] if model["is_language_model"] else "A simulated endpoint, not a language model,"


def model_caveat(model: Figures) -> Html | None:
    if model["provider"] == "none" or model["is_language_model"]:
        return None
    return note("Simulated endpoint: rules answer here, not a language model. Its latency is a setting.", tone="warn")


def answer(summary: Figures, model: Figures) -> str:
    if not summary.get("vehicle_s"):
        return "The run recorded no driving."
    collisions = counted(summary["collisions"], "collision") if summary["collisions"] else "no collision"
    cars = f"{counted(summary['drivers'], 'car')} for {duration(summary['sim_s'])}"
    safety = f"{collisions} in {number(summary['vehicle_km'], 'km')}"
    if model["provider"] == "none":
        return f"{driver_name(model)} drove {cars}, with {safety}."
    fresh, reused = (percent(summary["sources"][source]) for source in ("fresh", "reused"))
    return (
        f"{driver_name(model)} was in charge {percent(summary['model_share'])} of the time "
        f"({fresh} fresh answers, {reused} reused) across {cars}, with {safety} "
        f"and {counted(summary['overrides'], 'guard override')}."
    )


def headline_figures(summary: Figures, model: Figures, budget_s: float | None) -> Html:
    safety = counted(summary["overrides"], "guard override")
    cards = [
        Figure("Collisions", f"{summary['collisions']:,}", safety, "bad" if summary["collisions"] else "plain"),
        Figure("Mean speed", number(summary["mean_speed_kmh"], "km/h"), f"over {number(summary['vehicle_km'], 'km')}"),
    ]
    if humanness := summary.get("distance_to_humans"):
        known = humanness["mean"] is not None
        distance = f"{humanness['mean']:.2f} SD" if known else MISSING
        cards.append(
            Figure("Distance to humans", distance, "0 is like recorded drivers" if known else "too little driving")
        )
    if model["provider"] != "none":
        cards = [_share(summary, model), *cards, _latency(summary.get("latency_ms") or {}, budget_s), _cost(summary)]
    return figures(*cards)


def sources_chart(t_s: Sequence[float], sources: Mapping[str, Sequence[float]]) -> Html:
    caption = (
        "Fresh: the model's answer to this driver. Reused: to a like question. Held: an older one. Default: rules."
    )
    return shares("Whose action was in force", t_s, {name: sources[name] for name in SOURCE_ORDER}, TIME, caption)


def latency_chart(t_s: Sequence[float], percentiles: Sequence[Figures], budget_s: float | None) -> Html:
    series = [Series(name, t_s, [one.get(name) for one in percentiles]) for name in ("p50", "p99")]
    limits = {"budget": budget_s * 1000} if budget_s else None
    return lines("Latency, observation to action", series, TIME, Axis("ms"), limits)


def guidelines_table(guidelines: Mapping[str, Any]) -> Html:
    book = Book.model_validate(guidelines or [])
    if not (listed := [*book.guidelines, *book.dropped]):
        return note("There are no guidelines. The coach may add some after a round in which something went wrong.")
    return table(["Guideline", "Status", "Added", "Evidence"], map(_guideline_row, listed))


def _guideline_row(one: Guideline) -> list[Html | str]:
    text = f"{one.with_scope} [{one.persona} only]" if one.persona else one.with_scope
    added = "at the start" if one.round is None else f"after round {one.round}"
    return [text, badge(one.status, _STATUS_TONES[one.status]), added, f"{one.evidence} {one.trial}".strip()]


def _share(summary: Figures, model: Figures) -> Figure:
    sources = summary["sources"]
    label = "Model in charge" if model["is_language_model"] else "Simulation in charge"
    detail = f"{percent(sources['fresh'])} fresh, {percent(sources['reused'])} reused"
    return Figure(label, percent(summary["model_share"]), detail)


def _latency(latency_ms: Figures, budget_s: float | None) -> Figure:
    budget = f", budget {number(budget_s, 's')}" if budget_s else ""
    slow = bool(budget_s and (latency_ms.get("p50") or 0) > budget_s * 1000)
    detail = f"p99 {number(latency_ms.get('p99'), 'ms')}{budget}"
    return Figure("Median latency", number(latency_ms.get("p50"), "ms"), detail, "warn" if slow else "plain")


def _cost(summary: Figures) -> Figure:
    if "cost_usd" not in summary:
        return Figure("Cost", MISSING, "not recorded")
    cost_usd = summary["cost_usd"]
    amount = f"${cost_usd:.4f}" if 0 < cost_usd < 0.1 else f"${cost_usd:,.2f}"
    return Figure("Cost", amount, counted(summary["requests"]["sent"], "request"))
