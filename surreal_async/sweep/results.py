"""A sweep's results by setting, as the tables that the page and results.md both show, and as results.csv."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fleet.scene import Action
from fleet.text import one_line
from surreal_async.record.spreadsheet import csv_bytes
from surreal_async.sweep.intervals import NONE_SEEN_AT_MOST, Estimate, change, estimate
from surreal_async.sweep.messages import Result
from surreal_async.sweep.plan import Plan, Setting
from surreal_async.views.page import MISSING, Table, number, percent

FEWEST_COLLISIONS = 20  # in the first row, for a change in their rate to mean anything

LABELS = {
    "at_fault_per_km": "At fault per km",
    "at_fault_per_h": "At fault per hour",
    "collisions_per_km": "Collisions per km",
    "collisions_per_h": "Collisions per hour",
    "mean_speed_kmh": "Mean speed, km/h",
    "distance_to_humans": "Distance to humans",
    "overrides_per_km": "Guard overrides per km",
    "model_share": "model_share",
    "fresh_share": "Of all time, fresh",
    "vehicle_km": "km",
    "collisions": "Collisions",
    "at_fault": "At fault",
    "requests": "Requests",
    "shared_answers": "Shared answers",
    "cost_usd": "Cost, $",
    **{f"action_{action.name.lower()}": action.name.lower() for action in Action},
}
_EXPOSURES = {"_per_km": "vehicle_km", "_per_h": "vehicle_h"}
_COLLISIONS = ("at_fault_per_km", "at_fault_per_h", "collisions_per_km", "collisions_per_h", "mean_speed_kmh")
_DRIVING = ("distance_to_humans", "overrides_per_km", "model_share", "fresh_share")
_COMPARED = ("at_fault_per_km", "collisions_per_km", "mean_speed_kmh", "distance_to_humans")
_TOTALS = ("vehicle_km", "at_fault", "collisions", "requests", "shared_answers", "cost_usd")
_MARKUP = re.compile(r"[\\`*<>\[\]|&~]|(?<![^\W_])_")


class Group(NamedTuple):
    """The finished runs of one setting."""

    setting: Setting
    by_seed: dict[int, Result]

    def values(self, name: str) -> dict[int, float]:
        found = {seed: result.figures.get(name) for seed, result in self.by_seed.items()}
        return {seed: value for seed, value in found.items() if value is not None}

    def total(self, name: str) -> float:
        return sum(self.values(name).values())

    def estimate(self, name: str) -> Estimate:
        values = list(self.values(name).values())
        exposure = sum(self.total(total) for ending, total in _EXPOSURES.items() if name.endswith(ending))
        if values and exposure and not any(values):  # seeds that all saw none do not show that the rate is 0
            return Estimate(0.0, 0.0, NONE_SEEN_AT_MOST / exposure)
        return estimate(values, most=1.0 if is_share(name) else math.inf)

    def change_from(self, first: "Group", name: str) -> Estimate:
        before, after = first.values(name), self.values(name)
        seeds = sorted(before.keys() & after.keys())
        found = change([before[seed] for seed in seeds], [after[seed] for seed in seeds])
        if found.mean == -1 and (most := self.estimate(name).high) and (base := first.estimate(name).mean):
            return Estimate(-1.0, -1.0, most / base - 1)  # none seen, so the seeds have no spread to go by
        return found


def is_share(name: str) -> bool:
    return name.endswith("_share") or name.startswith("action_")


def group(plan: Plan, results: Mapping[str, Result]) -> list[Group]:
    groups = {job.setting: Group(job.setting, {}) for job in plan.jobs}
    for job in plan.jobs:
        if (result := results.get(job.name)) and not result.error:
            groups[job.setting].by_seed[job.config.seed] = result
    return list(groups.values())


def having(groups: Sequence[Group], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(one.values(name) for one in groups)]


def tables(plan: Plan, groups: Sequence[Group]) -> list[Table]:
    def table(
        title: str, names: Sequence[str], cell: Callable[[Group, str], str], rows: Sequence[Group] = groups
    ) -> Table:
        names = having(groups, names)
        cells = [[one.setting.label, *(cell(one, name) for name in names)] for one in rows] if names else []
        return Table(title, ["Setting", *(LABELS.get(name, name) for name in names)], cells)

    def compared(one: Group, name: str) -> str:
        return describe(one.change_from(groups[0], name), _signed)

    stress = list(dict.fromkeys(n for g in groups for r in g.by_seed.values() for n in r.figures if "stress_" in n))
    found = [
        _with_references(table("Collisions and speed", _COLLISIONS, _with_interval), plan, groups),
        table("Stress suite", stress, _with_interval),
        table(f"Change from {groups[0].setting.label}", _COMPARED, compared, groups[1:]),
        table("Driving", _DRIVING, _with_interval),
        table("Mix of actions", [name for name in LABELS if name.startswith("action_")], _mean_share),
        _with_seeds(table("Totals over seeds", _TOTALS, lambda one, name: number(one.total(name))), groups),
    ]
    return [one for one in found if one.rows]


def notes(plan: Plan, groups: Sequence[Group]) -> list[str]:
    """What a reader must know to take the figures rightly."""
    config = plan.config
    models = {result.model["label"] for one in groups for result in one.by_seed.values()}
    lines = [
        f"Models: {'; '.join(sorted(models)) or 'none yet'}.",
        "Each figure is the mean over seeds, with its 95% interval where there are two seeds or more.",
    ]
    if personas := config.decisions.personas:
        lines.append(f"Figures are for the cars of these personas only: {', '.join(personas)}.")
    if skipped := config.sweep.skip_rounds:
        lines.append(f"Figures start with round {skipped + 1}; requests, shared answers and cost are for whole runs.")
    if any(one.total("shared_answers") for one in groups):
        lines.append(
            "A shared answer is the model's to the very same prompt earlier in the sweep. It counts as reused."
        )
    if len(groups) > 1 and groups[0].values("at_fault") and (few := groups[0].total("at_fault")) < FEWEST_COLLISIONS:
        lines.append(
            f"The change in collisions is inconclusive: {groups[0].setting.label} has {few:.0f} at fault, "
            f"under {FEWEST_COLLISIONS}."
        )
    return lines


def describe(found: Estimate, show: Callable[[float], str] = number) -> str:
    if found.mean is None:
        return MISSING
    if found.low is None or found.high is None:
        return show(found.mean)
    return f"{show(found.mean)} ({show(found.low)} to {show(found.high)})"


def as_markdown(shown: Sequence[Table], remarks: Sequence[str]) -> bytes:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_plain_markdown, cells))} |\n"

    parts = [" ".join(map(_plain_markdown, remarks)) + "\n"]
    for title, headings, rows in shown:
        rule = "|---" * len(headings) + "|\n"
        parts.append(f"### {_plain_markdown(title)}\n\n{line(headings)}{rule}{''.join(map(line, rows))}")
    return "\n".join(parts).encode()


def as_csv(plan: Plan, results: Mapping[str, Result]) -> bytes:
    """A row for each run."""
    names = list(dict.fromkeys(name for job in plan.jobs if (r := results.get(job.name)) for name in r.figures))
    keys = [key for key, _ in plan.jobs[0].setting.values]
    rows: list[list[object]] = [["run", "arm", *keys, "seed", "status", "model", "host", *names, "error"]]
    for job in plan.jobs:
        result = results.get(job.name, Result({}, {}))
        status = "not run" if job.name not in results else "failed" if result.error else "complete"
        which = [job.name, job.setting.arm, *(value for _, value in job.setting.values), job.config.seed]
        figures = [None if (value := result.figures.get(name)) is None else f"{value:.8g}" for name in names]
        rows.append([*which, status, result.model.get("label"), result.host, *figures, result.error])
    return csv_bytes(rows)


def _plain_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def _with_interval(one: Group, name: str) -> str:
    return describe(one.estimate(name), percent if is_share(name) else number)


def _mean_share(one: Group, name: str) -> str:
    return percent(one.estimate(name).mean)


def _signed(share: float) -> str:
    return f"{share:+.0%}"


def _with_seeds(table: Table, groups: Sequence[Group]) -> Table:
    rows = [[*row, str(len(one.by_seed))] for row, one in zip(table.rows, groups, strict=False)]
    return Table(table.title, [*table.headings, "Seeds"], rows)


def _with_references(table: Table, plan: Plan, groups: Sequence[Group]) -> Table:
    options = plan.config.sweep
    names = list(dict.fromkeys(name for figures in options.references.values() for name in figures))
    headings = [f"{options.reference_name}: {LABELS.get(name, name).lower()}" for name in names]
    rows = [
        [*row, *(number(options.references.get(one.setting.arm, {}).get(name)) for name in names)]
        for row, one in zip(table.rows, groups, strict=False)
    ]
    return Table(table.title, [*table.headings, *headings], rows)
