"""report.html: one page that says how a run went, and replays it."""

from collections.abc import Iterator
from dataclasses import asdict
from os import PathLike
from pathlib import Path

from surreal_async.errors import BadInput
from surreal_async.record.folder import write_file
from surreal_async.record.reader import Run
from surreal_async.record.recorder import write_failure
from surreal_async.views.film import list_parts
from surreal_async.views.footage import Footage
from surreal_async.views.headline import answer, headline_figures, model_caveat
from surreal_async.views.markup import Content
from surreal_async.views.page import note, page
from surreal_async.views.sampling import Budget
from surreal_async.views.sections import decisions_section, humans_section, rounds_section, settings_section
from surreal_async.views.stage import SCRIPTS
from surreal_async.wording import Figures, counted
from world.roads.load import compile_roads
from world.roads.network import Roads

REPORT_FILE = "report.html"

_BUDGET = Budget()
_UNFINISHED = {
    "running": "This run was killed, or is still going. The page shows what it had written.",
    "interrupted": "This run was interrupted. The page shows it up to then.",
    "failed": "This run failed",
}


def write_report(folder: str | PathLike[str], roads: Roads | None = None, budget: Budget = _BUDGET) -> Path:
    """Write the report of a run, finished or not. With its `roads` at hand the map need not be compiled."""
    run = Run(folder)
    try:
        content = _report(run, roads, budget)
    except BadInput:
        raise
    except (LookupError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__} {str(error).splitlines()[0]}"
        raise BadInput(f"{run.folder} is damaged: a file lacks what the report needs ({cause})") from error
    try:
        write_file(run.folder / REPORT_FILE, content)
    except OSError as error:
        raise write_failure(run.folder, error) from None
    return run.folder / REPORT_FILE


def _report(run: Run, roads: Roads | None, budget: Budget) -> bytes:
    info, parts = run.info, list_parts(run.folder)
    footage = Footage(run, parts, roads or _roads_of(run), budget) if parts else None
    summary, model, budget_s = _summary_of(run, footage), info["llm"], info["config"]["decisions"]["budget_s"]
    drove = bool(summary.get("vehicle_s"))
    return page(
        f"{counted(summary.get('drivers') or info['config']['vehicles'], 'car')} in {info['map']}",
        answer(summary, model),
        *_caveats(info, summary),
        headline_figures(summary, model, budget_s) if drove else None,
        footage.replay() if footage else None,
        decisions_section(summary, footage, budget_s) if footage and drove and model["provider"] != "none" else None,
        humans_section(summary.get("distance_to_humans")) if drove else None,
        rounds_section(summary.get("rounds", []), model, run.guidelines) if drove else None,
        settings_section(info, summary),
        footage.data() if footage else None,
        kind=f"run of {info['started'][:16].replace('T', ' ')} UTC",
        scripts=(*SCRIPTS, "replay.js") if footage else (),
    )


def _roads_of(run: Run) -> Roads:
    path = run.folder / "map.xodr"
    if not path.is_file():
        raise BadInput(f"{path} is missing")
    return compile_roads(path.read_bytes().decode("utf-8-sig"), run.info["map"])


def _summary_of(run: Run, footage: Footage | None) -> Figures:
    """A killed run has not compared itself with humans, and may have written no summary."""
    summary = run.summary
    if footage is None:
        return summary
    if not summary.get("vehicle_s"):
        summary = {**footage.estimated_summary(), "estimated": True}
    if run.info["status"] == "running" and run.info["config"]["measure_humanness"] and footage.sampling.whole:
        from surreal_async.humanness.distance import measure_humanness

        summary["distance_to_humans"] = asdict(measure_humanness(run.folder))
    return summary


def _caveats(info: Figures, summary: Figures) -> Iterator[Content]:
    if words := _UNFINISHED.get(info["status"]):
        failed = info["status"] == "failed"
        yield note(f"{words}: {info.get('error')}" if failed else words, tone="bad" if failed else "warn")
    if summary.get("estimated") and summary.get("vehicle_s"):
        yield note("It left no summary, so the figures are worked out from the frames of the replay.", tone="warn")
    yield model_caveat(info["llm"])
