"""Writes what a sweep has found so far: results.csv, results.md and report.html."""

from collections.abc import Mapping, Sequence

from surreal_async.record.folder import write_file
from surreal_async.sweep.folder import SweepFolder
from surreal_async.sweep.messages import Result
from surreal_async.sweep.plan import Job, Plan
from surreal_async.sweep.results import LABELS, Group, as_csv, as_markdown, group, is_share, notes, tables
from surreal_async.views.axes import Axis
from surreal_async.views.charts import Interval, intervals
from surreal_async.views.markup import Content, Html
from surreal_async.views.page import badge, bullets, folded, grid, link, note, page, paragraph, section, table

_PLOTTED = (
    "at_fault_per_km",
    "collisions_per_km",
    "mean_speed_kmh",
    "distance_to_humans",
    "overrides_per_km",
    "model_share",
    "fresh_share",
)


def write_results(plan: Plan, folder: SweepFolder) -> None:
    groups = group(plan, folder.results)
    shown, remarks = tables(plan, groups), notes(plan, groups)
    progress = describe_progress(plan, folder.results)
    write_file(folder.path / "results.csv", as_csv(plan, folder.results))
    write_file(folder.path / "results.md", as_markdown(shown, [progress, *remarks]))
    blocks = (
        _simulated_banner(groups),
        bullets(remarks),
        grid(*(_plot(groups, name) for name in _plotted(groups))),
        *(section(title, table(headings, rows)) for title, headings, rows in shown),
        section("Runs", paragraph(link("results.csv", "results.csv"), " has a row for each."), *_runs(plan, folder)),
    )
    write_file(folder.path / "report.html", page(folder.path.name, progress, *blocks, kind="sweep"))


def describe_progress(plan: Plan, results: Mapping[str, Result]) -> str:
    failed = sum(bool(result.error) for result in results.values())
    return f"{len(results) - failed} of {len(plan.jobs)} runs are complete{f', and {failed} failed' if failed else ''}."


def _simulated_banner(groups: Sequence[Group]) -> Html | None:
    models = [result.model for one in groups for result in one.by_seed.values()]
    if any(model["provider"] != "none" and not model["is_language_model"] for model in models):
        return note("These figures include the simulated endpoint, which is not a language model.", tone="warn")
    return None


def _plotted(groups: Sequence[Group]) -> list[str]:
    names = dict.fromkeys(name for one in groups for result in one.by_seed.values() for name in result.figures)
    wanted = (*_PLOTTED, *(name for name in names if name.startswith("stress_")))
    return [name for name in wanted if any(one.total(name) for one in groups)]


def _plot(groups: Sequence[Group], name: str) -> Html:
    """Keys are left out of the labels, which have little room."""
    labels = [", ".join(filter(None, (one.setting.arm, *dict(one.setting.values).values()))) for one in groups]
    rows = [Interval(label or "all", *one.estimate(name)) for label, one in zip(labels, groups, strict=True)]
    keys = ", ".join(dict(groups[0].setting.values))
    return intervals(LABELS.get(name, name), rows, Axis(share=is_share(name)), caption=keys and f"By {keys}")


def _runs(plan: Plan, folder: SweepFolder) -> list[Html]:
    first_file = "stress.html" if plan.config.sweep.stress else "summary.json"

    def row(job: Job) -> list[Content]:
        result = folder.results.get(job.name)
        status = badge("not run") if result is None else badge("failed", "bad") if result.error else "complete"
        name = link(job.name, f"runs/{job.name}/{first_file}") if status == "complete" else job.name
        return [job.setting.label, job.config.seed, status, result.error if result and result.error else name]

    headings = ["Setting", "Seed", "Status", "Run or error"]
    failed = [job for job in plan.jobs if job.name in folder.results and folder.results[job.name].error]
    return [
        *([table(headings, map(row, failed))] if failed else []),
        folded("All runs", table(headings, map(row, plan.jobs))),
    ]
