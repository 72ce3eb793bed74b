"""The CoachAgent. Its advice has to pass three tests: a reading, a rehearsal on the drivers' model, and a trial."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fleet.agents.coach_prompts import Batch, CoachPrompter, Verdict, evidence, parse_verdicts
from fleet.agents.episodes import GOOD, Episodes
from fleet.agents.guidelines import Book, Guideline
from fleet.agents.options import CoachOptions
from fleet.agents.prompts import Prompter
from fleet.agents.replies import NAMES, parse_replies
from fleet.agents.sense import HEEDLESS, is_senseless
from fleet.agents.trial import Arms, Tally, judge
from fleet.agents.words import ADVICE, wording
from fleet.scene import Action, Observation, Pace
from llm_clients.endpoint import Endpoint
from llm_clients.errors import LlmError

MOST_ON_TRIAL = 3  # they stand or fall together, so more would hide a harmful one among the helpful
RAREST_SHARE = 0.03
FEWEST_WORDS, MOST_WORDS = 2, 40
_READABLE = re.compile(r"[\w\s.,;:'’\"()/%!?–-]+")  # noqa: RUF001


@dataclass
class Review:
    """Filled in as it goes, so that a review that is cut short keeps what it has found."""

    round_no: int
    guidelines: list[Guideline]
    status: str = "skipped"
    verdicts: list[Verdict] = field(default_factory=list)
    changes: dict[str, list[str]] = field(default_factory=lambda: {"added": [], "kept": [], "dropped": []})
    notes: list[str] = field(default_factory=list)

    def add(self, guideline: Guideline) -> None:
        self.guidelines.append(guideline)
        self.changes["added"].append(guideline.with_scope)

    def decline(self, guideline: Guideline, reason: str) -> None:
        self.notes.append(f"{guideline.with_scope} [not tried: {reason}]")

    def mark(self, guideline: Guideline, status: str, trial: str) -> Guideline:
        marked = guideline.model_copy(update={"status": status, "trial": trial})
        self.guidelines[self.guidelines.index(guideline)] = marked
        if status in self.changes:
            self.changes[status].append(guideline.with_scope)
        self.notes.append(f"{guideline.with_scope} [{status}: {trial}]")
        return marked

    def having(self, status: str) -> list[Guideline]:
        return [one for one in self.guidelines if one.status == status]

    def summary(self) -> dict[str, Any]:
        verdicts = [
            {
                "case": evidence(verdict.case),
                "drivers": sorted(verdict.case.drivers),
                "verdict": "good" if verdict.good else "bad",
                "explanation": verdict.explanation,
            }
            for verdict in self.verdicts
        ]
        return {
            "round": self.round_no,
            "status": self.status,
            "verdicts": verdicts,
            **self.changes,
            "notes": self.notes,
        }


class Coach:
    def __init__(self, options: CoachOptions, prompter: CoachPrompter, book: Book, personas_matter: bool) -> None:
        self.book = book
        self._options = options
        self._prompter = prompter
        self._personas_matter = personas_matter
        self._first_trials: dict[Guideline, tuple[Tally, Tally]] = {}

    def open_review(self, round_no: int) -> Review:
        return Review(round_no, list(self.book.guidelines))

    def close_review(self, review: Review) -> dict[str, Any]:
        summary = review.summary()
        self.book.revise(review.round_no, review.guidelines, summary)
        return summary

    def judge_trials(self, review: Review, arms: Arms, version: int, tally: Tally) -> None:
        """One in doubt gets a second round on other drivers, and is then judged on both rounds together."""
        earlier, self._first_trials = self._first_trials, {}
        for guideline in review.having("trial"):
            tried, rest = arms.split(tally, version, guideline.persona)
            if first := earlier.get(guideline):
                tried, rest = np.concatenate([first[0], tried]), np.concatenate([first[1], rest])
            finding = judge(tried, rest)
            if finding.passed:
                self._make_room(review, guideline)
                review.mark(guideline, "kept", finding.words)
            elif finding.in_doubt and not guideline.trial:
                self._first_trials[review.mark(guideline, "trial", finding.words)] = tried, rest
            else:
                review.mark(guideline, "dropped", finding.words)

    def batches(self, review: Review, episodes: Episodes, tally: Tally | None) -> list[Batch]:
        return self._prompter.batches(episodes.worth_reviewing(), tally, review.having("kept"))

    async def consult(self, review: Review, batches: list[Batch], endpoint: Endpoint) -> None:
        slots = asyncio.Semaphore(min(self._options.concurrency, endpoint.info.concurrency))

        async def ask(batch: Batch) -> None:
            async with slots:
                try:
                    self.read(review, batch, (await endpoint.ask(batch.prompt, self._options.timeout_s)).text)
                except LlmError as error:
                    review.notes.append(str(error))

        await asyncio.gather(*map(ask, batches))

    def read(self, review: Review, batch: Batch, text: str) -> None:
        verdicts = parse_verdicts(batch.cases, text)
        if not verdicts:
            review.notes.append(f"no verdict in {text[:100]!r}")
        review.verdicts += verdicts

    def proposals(self, review: Review, batches: list[Batch]) -> list[Guideline]:
        """What passes the reading, for the worst cases first, one for each kind of scene."""
        cases = [id(case) for batch in batches for case in batch.cases]
        review.verdicts.sort(key=lambda verdict: cases.index(id(verdict.case)))  # not by which reply came first
        on_trial = review.having("trial")
        users = sum(one.round is None for one in review.having("kept"))
        room = min(MOST_ON_TRIAL, self._options.max_guidelines - users) - len(on_trial)
        proposals: list[Guideline] = []
        for verdict in review.verdicts:
            taken = any(one.when == verdict.case.topic for one in (*on_trial, *proposals))
            if verdict.good or verdict.action is None or taken or len(proposals) >= room:
                continue
            guideline = self._guideline(verdict, verdict.action, review.round_no)
            if fault := self._fault(verdict, verdict.action, guideline, review):
                review.decline(guideline, fault)
            else:
                proposals.append(guideline)
        return proposals

    def _guideline(self, verdict: Verdict, action: Action, round_no: int) -> Guideline:
        case = verdict.case
        return Guideline(
            text=verdict.guideline or ADVICE[action],
            when=case.topic,
            persona=case.personas.most_common(1)[0][0] if verdict.persona_only and self._personas_matter else None,
            status="trial",
            round=round_no,
            evidence=f"{evidence(case)} {verdict.explanation}",
        )

    def _fault(self, verdict: Verdict, action: Action, guideline: Guideline, review: Review) -> str | None:
        case = verdict.case
        if case.kind == GOOD:
            return "nothing went wrong in that case"
        if case.kind != "collision" and case.action not in HEEDLESS and case.count < RAREST_SHARE * case.chosen:
            return "that action nearly always went well there"
        bands = case.steps[-1].observation.scene.bands
        if case.kind == "collision" and case.action == Action.STOP and bands.pace == Pace.STOPPED:
            return "a car that stood is not to blame"
        if action == case.action:
            return "it advises what the driver did"
        if is_senseless(case.topic, bands, action):
            return f"{NAMES[action]} makes no sense there"
        if not FEWEST_WORDS <= len(guideline.text.split()) <= MOST_WORDS or not _READABLE.fullmatch(guideline.text):
            return "it is not a short sentence"
        known = {(one.with_scope.casefold(), one.persona) for one in (*review.guidelines, *self.book.dropped)}
        return "it is not new" if (guideline.with_scope.casefold(), guideline.persona) in known else None

    def _make_room(self, review: Review, guideline: Guideline) -> None:
        for old in review.having("kept"):
            if old.round is not None and (old.when, old.persona) == (guideline.when, guideline.persona):
                review.mark(old, "dropped", "replaced by a newer guideline")
        kept = review.having("kept")
        coached = [old for old in kept if old.round is not None]
        for old in coached[: max(0, len(kept) + 1 - self._options.max_guidelines)]:
            review.mark(old, "dropped", "the oldest in a full list")


async def rehearse(
    review: Review,
    guideline: Guideline,
    scenes: Sequence[Observation],
    prompter_for: Callable[[Sequence[Guideline]], Prompter],
    endpoint_for: Callable[[Observation], Endpoint],
    timeout_s: float,
) -> None:
    """Put scenes of the last round to the drivers' model with the guideline, and start its trial if all goes well."""
    prompter = prompter_for([*review.having("kept"), guideline])
    for scene in scenes:
        asked = scene._replace(persona=guideline.persona or scene.persona)
        try:
            text = (await endpoint_for(asked).ask(prompter.single(asked, on_trial=True), timeout_s)).text
        except LlmError as error:
            review.decline(guideline, str(error))
            return
        reply, worded = parse_replies(text, 1)[0], wording(asked.scene.bands, False)
        # No incident is cured by disregarding traffic, and a short trial with the guard on may not show the harm.
        if reply is None or reply.action in HEEDLESS or is_senseless(worded.topic, asked.scene.bands, reply.action):
            review.decline(guideline, f"it led to {NAMES[reply.action] if reply else 'no action'} in: {worded.compact}")
            return
    review.add(guideline)
