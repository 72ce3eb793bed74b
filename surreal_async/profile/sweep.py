"""Runs a profile: checks all that it can, says what it will cost, then examines and drives each model."""

import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fleet.fleet import check_capacity
from llm_clients.ledger import Ledger
from surreal_async.config import Config
from surreal_async.endpoints import open_endpoints
from surreal_async.errors import BadInput, as_plain
from surreal_async.opening import check_inputs
from surreal_async.patience import patiently
from surreal_async.profile import exports, views
from surreal_async.profile.advice import describe_point, recommend
from surreal_async.profile.exam import sit_exam
from surreal_async.profile.measure import Measurement, measure
from surreal_async.profile.options import ProfileOptions
from surreal_async.profile.plan import Candidate, for_profiling, plan
from surreal_async.record.folder import FORMAT_VERSION, as_json, choose, write_file
from surreal_async.record.spreadsheet import csv_bytes
from surreal_async.status import say
from surreal_async.views.report import write_report
from surreal_async.wording import describe_share
from world.roads.load import load_roads
from world.roads.network import Roads


@dataclass
class _Findings:
    ledger: Ledger
    estimate_usd: float
    billed: bool  # the simulated endpoint may have prices, but sends no bill
    exams: dict[str, Any] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)
    stopped: str | None = None

    def as_profile(self) -> dict[str, Any]:
        points = [one.figures for one in self.measurements]
        return {
            "format_version": FORMAT_VERSION,
            "stopped": self.stopped,
            "recommendation": recommend(points, self.exams),
            "spending": {**self.ledger.summary(), "estimate_usd": self.estimate_usd},
            "points": points,
            "exams": self.exams,
        }


async def run_profile(configs: Sequence[Config], options: ProfileOptions, estimate_only: bool) -> None:
    """One config for each model. All share the first one's map, folder and spending cap."""
    first = configs[0]
    check_inputs(first)
    roads = await patiently(lambda: load_roads(first.map or "town"), "Compiling the map.")
    check_capacity(roads, max(options.vehicles, default=1))
    ledger = Ledger(first.llm.max_spend_usd)
    async with AsyncExitStack() as stack:
        candidates = [
            plan(config, await stack.enter_async_context(open_endpoints(config, ledger)), options)
            for config in map(for_profiling, configs)
        ]
        _check_plan(candidates, roads)
        if not estimate_only:
            # A wrong key for the last model must not waste what the first has cost. A reply also tells the rate limit.
            for candidate in candidates:
                await candidate.endpoints.all[0].check(candidate.prompter.warm_up())
        billed = any(each.is_paid and each.simulator is None for one in candidates for each in one.endpoints.all)
        findings = _Findings(ledger, sum(one.estimate_usd() for one in candidates), billed)
        _announce(candidates, findings)
        if estimate_only:
            return
        out = choose(first.out)
        try:
            await _sweep(candidates, roads, out, findings)
        except BaseException as error:
            findings.stopped = str(as_plain(error)) if isinstance(error, Exception) else "interrupted"
            raise
        finally:
            _write(findings, roads, out)


def _check_plan(candidates: Sequence[Candidate], roads: Roads) -> None:
    check_capacity(roads, max(point.vehicles for one in candidates for point in one.points))
    if len({one.label for one in candidates}) < len(candidates):
        raise BadInput("--llm: two of these models have the same name, so their figures could not be told apart")


def _announce(candidates: Sequence[Candidate], findings: _Findings) -> None:
    durations_s = [point.duration_s for one in candidates for point in one.points]
    minutes = sum(durations_s) / 60
    say(f"Fleets to drive in real time: {len(durations_s)}, in about {minutes:.1f} min. Ctrl-C keeps those finished.")
    if estimate_usd := findings.estimate_usd:
        cap_usd = findings.ledger.cap_usd
        over = " It may end early: raise the cap, or sweep less." if estimate_usd > cap_usd else ""
        billed = "This profile is billed:" if findings.billed else "Nothing is billed, but at these prices it costs"
        cost = f"{billed} about ${estimate_usd:.2f}; less with reuse, more if requests go unanswered."
        say(f"{cost} All of it shares one cap of ${cap_usd:g} (llm.max_spend_usd).{over}", "yellow")
    elif any(one.config.llm.provider != "local" for one in candidates):
        say("No cost is counted. To see what an hour would cost, set llm.prices.")


async def _sweep(candidates: Sequence[Candidate], roads: Roads, out: Path, findings: _Findings) -> None:
    for module in ("opening", "rounds"):  # each fleet would announce its own cost and round
        logging.getLogger(f"surreal_async.{module}").setLevel(logging.ERROR)
    for candidate in candidates:
        if candidate.exam:
            say(f"{candidate.label}: an exam of {len(candidate.exam)} scenes.")
            endpoint = candidate.endpoints.all[0]
            findings.exams[candidate.label] = await sit_exam(endpoint, candidate.prompter, candidate.exam)
        for point in candidate.points:
            name = f"{len(findings.measurements) + 1:02d}-{point.mode}-{point.vehicles}"
            findings.measurements.append(await measure(candidate, point, roads, out / "runs" / name))
            figures = findings.measurements[-1].figures
            say(f"{describe_point(figures)}: {describe_share(figures, candidate.endpoints.description)}")


def _write(findings: _Findings, roads: Roads, out: Path) -> None:
    profile, measurements = findings.as_profile(), findings.measurements
    write_file(out / "profile.json", as_json(profile))
    write_file(out / "requests.csv", csv_bytes([exports.COLUMNS, *exports.request_rows(measurements)]))
    write_file(out / "trace.json", exports.trace(measurements))
    write_file(out / "prompts.jsonl", exports.prompts(measurements))
    write_file(out / "profile.html", views.page(profile))
    for point in profile["points"]:
        write_report(out / "runs" / point["run"], roads)
    say(f"Wrote {out / 'profile.html'}")
    if findings.billed:
        guessed = findings.ledger.estimated_requests
        caveat = f" That counts {guessed} requests of unknown usage on the high side." if guessed else ""
        say(f"Spent ${findings.ledger.cost_usd:.4f}.{caveat}")
    views.show(profile)
