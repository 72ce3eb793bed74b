"""A profile in the terminal and as a page."""

from collections.abc import Callable, Iterator
from itertools import groupby

from rich import box
from rich.table import Table
from rich.text import Text

from surreal_async.profile import tables
from surreal_async.profile.advice import GOOD_SHARE, Points, describe_point, recommended
from surreal_async.status import console, say
from surreal_async.views import page as kit
from surreal_async.views.axes import Axis
from surreal_async.views.charts import Series, lines
from surreal_async.views.markup import Html
from surreal_async.wording import Figures

FILES = ("profile.json", "requests.csv", "trace.json", "prompts.jsonl")
_OVERVIEW = (tables.speed, tables.medians, tables.driving, tables.outcomes)


def show(profile: Figures) -> None:
    for model, points in _by_model(profile):
        say("")
        say(model, "bold")
        for title, headings, rows in (make(points) for make in _OVERVIEW):
            table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for heading in headings:
                table.add_column(heading, overflow="fold", no_wrap=heading == headings[0])
            for row in rows:
                table.add_row(*map(Text, row))
            console.print(table)
    for line in tables.KEY:
        say(line)
    say("")
    for line in profile["recommendation"]:
        say(line, "bold")


def page(profile: Figures) -> bytes:
    answer, *more = profile["recommendation"]
    simulated = not all(one["is_language_model"] for one in profile["points"])
    return kit.page(
        "Endpoint profile",
        answer,
        kit.note("The simulated endpoint answers by rules: it is not a language model.", tone="warn")
        if simulated
        else None,
        kit.note(f"The profile ended early: {profile['stopped']}", tone="bad") if profile["stopped"] else None,
        kit.bullets(more),
        *(kit.section(model, *_model(points, profile["exams"].get(model))) for model, points in _by_model(profile)),
        kit.section("Data", kit.bullets(kit.link(name, name) for name in FILES)),
        kind="profile",
    )


def _by_model(profile: Figures) -> list[tuple[str, Points]]:
    """Each model's fleets, with those of one mode and budget together."""
    return [
        (model, sorted(points, key=_setting)) for model, points in groupby(profile["points"], lambda one: one["model"])
    ]


def _setting(point: Figures) -> str:
    return f"{point['mode']}, {point['budget_s']:g} s"


def _model(points: Points, exam: Figures | None) -> Iterator[Html]:
    if best := recommended(points):
        yield kit.figures(
            kit.Figure("Cars driven", str(best["vehicles"]), _setting(best), "good"),
            kit.Figure("model_share", kit.percent(best["model_share"]), f"fresh {kit.percent(best['fresh_share'])}"),
            kit.Figure("Age of the action", kit.number(best["action_age_ms"]["p50"], "ms"), "median"),
            kit.Figure("Cost an hour", f"${best['cost_usd_per_hour']:,.2f}", "at the prices known"),
        )
    yield kit.grid(*_charts(points))
    for title, headings, rows in (make(points) for make in _OVERVIEW):
        yield kit.paragraph(title)
        yield kit.table(headings, rows)
    yield from map(kit.note, tables.KEY)
    for point in points:
        report = kit.paragraph(kit.link("This fleet's report", f"runs/{point['run']}/report.html"))
        yield kit.folded(f"Stages: {describe_point(point)}", kit.table(*tables.stages(point)[1:]), report)
    if exam:
        marks = [
            [one["scene"], " or ".join(one["right"]), _verdict(one), one["explanation"]] for one in exam["answers"]
        ]
        table = kit.table(["Scene", "Right", "Answer", "Explanation"], marks)
        yield kit.folded(f"Driving exam: {kit.percent(exam['score'])} right", table)


def _verdict(answer: Figures) -> Html:
    return kit.badge(answer["action"] or "no answer", "good" if answer["correct"] else "bad")


def _charts(points: Points) -> Iterator[Html]:
    def series(y: Callable[[Figures], float | None], x: Callable[[Figures], float], suffix: str = "") -> list[Series]:
        groups = {name: sorted(group, key=x) for name, group in groupby(points, _setting)}
        return [Series(name + suffix, [*map(x, group)], [*map(y, group)]) for name, group in groups.items()]

    def cars(point: Figures) -> float:
        return point["vehicles"]

    def age_ms(point: Figures) -> float:
        return point["action_age_ms"]["p50"]

    def latency_ms(point: Figures) -> float:
        return point["answered_ms"]["p50"] or float("nan")

    def per_km(name: str) -> list[Series]:
        return series(lambda one: one[name] / one["vehicle_km"] if one["vehicle_km"] else None, latency_ms)

    def model_share(x: Callable[[Figures], float]) -> list[Series]:
        tuned = [one for one in series(lambda one: one["fresh_share"], x, ", fresh") if one.name.startswith("tuned")]
        return series(lambda one: one["model_share"], x) + tuned

    fleet, share, ms = Axis("cars", log=True), Axis(share=True), Axis("ms", low=0)
    delay = Axis("median latency of the answered, ms", low=0)
    tail = series(lambda one: one["latency_ms"]["action"]["p90"], cars)
    yield lines("model_share", model_share(cars), fleet, share, {"good": GOOD_SHARE})
    yield lines("Observation to action, p90", tail, fleet, ms, caption="No dot: over a tenth were never answered.")
    yield lines("Goodput", series(lambda one: one["goodput_per_s"], cars), fleet, Axis("fresh in time a second", low=0))
    yield lines("Age of the action in force, median", series(age_ms, latency_ms), delay, ms)
    yield lines("model_share against latency", model_share(latency_ms), delay, share)
    yield lines("current_share against latency", series(lambda one: one["current_share"], latency_ms), delay, share)
    yield lines("Guard overrides", per_km("overrides"), delay, Axis("a vehicle-km", low=0))
    yield lines("Collisions", per_km("collisions"), delay, Axis("a vehicle-km", low=0))
    yield lines("Cost", series(lambda one: one["cost_usd_per_hour"], cars), fleet, Axis("$ an hour", low=0))
