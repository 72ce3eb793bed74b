"""The fleet's DriverAgents and their coach, as the application sees them."""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import anyio

from fleet.agents.channel import Channel, RawChannel
from fleet.agents.coach import Coach, Review, rehearse
from fleet.agents.coach_prompts import CoachPrompter
from fleet.agents.decision import Decision, Driver
from fleet.agents.episodes import MOST_STEPS, Episodes
from fleet.agents.guidelines import Guideline, open_book
from fleet.agents.journal import Counts, Journal
from fleet.agents.lockstep import LockstepChannel
from fleet.agents.options import CoachOptions, DecisionOptions, PromptOptions
from fleet.agents.outcomes import Outcomes
from fleet.agents.prompts import Prompter, digest_of
from fleet.agents.realtime import RealtimeChannel
from fleet.agents.rebuild import PromptRebuilder
from fleet.agents.records import Record
from fleet.agents.replies import NAMES
from fleet.agents.scheduler import Scheduler
from fleet.agents.store import Store
from fleet.agents.trial import Arms, Tally
from fleet.agents.waiting import urgency
from fleet.agents.words import wording
from fleet.errors import BadFleetInput
from fleet.inbox import GuidelinesChanged, Inbox, Input
from fleet.scene import Observation
from llm_clients.endpoint import Endpoint
from llm_clients.errors import LlmError
from llm_clients.types import Prompt

CONSULTING_SHARE = 0.6  # of a review's time; the rest is for rehearsal


@dataclass(frozen=True)
class Models:
    """Open endpoints, which stay the caller's to close. Nearness to the ego outranks persona."""

    driver: Endpoint
    coach: Endpoint | None = None
    by_persona: Mapping[str, Endpoint] = field(default_factory=dict)
    near_ego: Endpoint | None = None


def check_files(
    decisions: DecisionOptions, prompt: PromptOptions, coach: CoachOptions, personas: Mapping[str, str]
) -> None:
    """Raise BadFleetInput for a file that the options name and that cannot be used."""
    Prompter(prompt, personas, open_book(coach.guidelines_file, list(personas)).guidelines)
    CoachPrompter(coach, prompt, compact=False)
    Store(decisions.store)
    _driven_personas(decisions, personas)


def _driven_personas(decisions: DecisionOptions, personas: Mapping[str, str]) -> set[str]:
    known = {name.casefold(): name for name in personas}
    if unknown := [name for name in decisions.personas if name.casefold() not in known]:
        raise BadFleetInput(f"decisions.personas: {unknown[0]!r} is not one of {', '.join(personas)}")
    return {known[name.casefold()] for name in decisions.personas or personas}


class Agents:
    def __init__(
        self,
        models: Models,
        inbox: Inbox,
        personas: Mapping[str, str],
        decisions: DecisionOptions,
        prompt: PromptOptions,
        coach: CoachOptions,
        lockstep: bool,
        seed: int,
    ) -> None:
        if unknown := models.by_persona.keys() - personas.keys():
            raise BadFleetInput(f"a model is set for persona {min(unknown)!r}, not one of {', '.join(personas)}")
        self._models, self._inbox, self._personas = models, inbox, personas
        self._options, self._prompt_options, self._coach_options = decisions, prompt, coach
        self._budget_s = decisions.budget_s or models.driver.info.budget_s
        if lockstep and decisions.lockstep_latency_s > self._budget_s:
            raise BadFleetInput("decisions.lockstep_latency_s is over decisions.budget_s: every answer would be late")
        self._driven = _driven_personas(decisions, personas)
        self._drivers: dict[int, Driver] = {}
        self._arms = Arms(coach.trial_share, seed)
        self._episodes = Episodes()
        self._journal = Journal()
        self._store = Store(decisions.store)
        self._outcomes = Outcomes(inbox, self._journal, lambda one: self._episodes.decided(one.driver.history))
        self._scheduler = Scheduler(decisions, lockstep, self._store, self._outcomes, self._journal, seed)
        self._channels = self._open_channels(lockstep)
        full = prompt.preset != "compact"
        coach_prompter = CoachPrompter(
            coach, prompt, compact=not full and (models.coach or models.driver) is models.driver
        )
        book = open_book(coach.guidelines_file, list(personas))
        self._coach = Coach(coach, coach_prompter, book, personas_matter=full and prompt.persona)
        self._version, self._prompter = book.version, self._prompter_for(book.guidelines)

    async def __aenter__(self) -> "Agents":
        for channel in self._channels.values():
            await channel.endpoint.check(self._prompter.warm_up())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._scheduler.cancel_waiting()
        with anyio.CancelScope(shield=True):
            for channel in self._channels.values():
                await channel.close()
        self._journal.close()
        self._store.save()

    def observe(self, tick: int, frame: int, t_s: float, due: Sequence[Observation], taken: Iterable[Input]) -> None:
        """Call after every tick with the drivers that it made due and the inputs that it took."""
        self._journal.stamp(tick, frame, taken)
        wall_s, near_m = time.monotonic(), self._options.near_ego_m
        pressing_first = sorted(
            (one for one in due if one.persona in self._driven), key=lambda one: -urgency(one, near_m)
        )
        self._scheduler.advance(t_s, (self._decision(one, tick, wall_s) for one in pressing_first))

    async def settle(self, t_s: float) -> None:
        """In lockstep, before the tick at `t_s`: wait for the answers that are due, and post them in driver order."""
        channels = [channel for channel in self._channels.values() if isinstance(channel, LockstepChannel)]
        due = [await channel.wait_for_due(t_s) for channel in channels]
        if any(due):
            with self._outcomes.in_driver_order():
                for channel, requests in zip(channels, due, strict=True):
                    channel.deliver(requests)

    def note(self, t_s: float, events: Iterable[Mapping[str, Any]]) -> None:
        for event in events:
            if event["type"] == "vanished":
                self._drivers.pop(event["actor_id"], None)
            for key in ("actor_id", "other_id"):
                if (driver := self._drivers.get(event.get(key, -1))) is not None:
                    self._episodes.happened(event["type"], t_s, driver.history)

    def take_records(self) -> list[Record]:
        return self._journal.take()

    def mark(self) -> Counts:
        return self._journal.counts.copy()

    def stats(self, since: Counts | None = None) -> dict[str, Any]:
        counts = self._journal.counts
        return (counts if since is None else counts.since(since)).summary() | {
            "in_flight": sum(len(channel.tasks) for channel in self._channels.values()),
            "queued": sum(len(channel.queue) for channel in self._channels.values()),
            "last_error": self._journal.last_error,
        }

    @property
    def halted(self) -> LlmError | None:
        """Why an endpoint is no longer asked, such as the spending cap."""
        return next((channel.halted for channel in self._channels.values() if channel.halted), None)

    def memory(self, driver_id: int) -> list[dict[str, Any]]:
        """A driver's latest decisions, oldest first."""
        driver = self._drivers.get(driver_id)
        return [
            {"t_s": observation.t_s, "words": worded.compact, **reply._asdict(), "action": NAMES[reply.action]}
            for observation, worded, reply in (driver.history if driver else ())
        ]

    def prompt_for(self, *records: Record) -> Prompt:
        return PromptRebuilder(self._prompt_options, self._personas, self.guidelines()).prompt(*records)

    def guidelines(self) -> dict[str, Any]:
        return self._coach.book.model_dump(mode="json")

    async def review(self, round_no: int, tally: Tally, last: bool = False) -> dict[str, Any]:
        """Judge the round's trial and, unless it was the last round, ask the coach for new guidelines."""
        review, before = self._coach.open_review(round_no), self._coach.book.guidelines
        if self._coach_options.enabled and self._prompt_options.guidelines:
            self._coach.judge_trials(review, self._arms, self._version, tally)
            if not last:
                await self._seek_advice(review, tally)
        summary = self._coach.close_review(review)
        if self._coach.book.guidelines != before:
            self._scheduler.shed_unsent()
            self._version, self._prompter = self._coach.book.version, self._prompter_for(self._coach.book.guidelines)
            self._inbox.append(GuidelinesChanged())
        self._episodes = Episodes()
        return summary

    async def _seek_advice(self, review: Review, tally: Tally) -> None:
        episodes, self._episodes = self._episodes, Episodes()
        coach, timeout_s = self._coach, self._coach_options.timeout_s
        if not (batches := coach.batches(review, episodes, tally)):
            return
        review.status = "timeout"
        with anyio.move_on_after(timeout_s):
            async with self._channels[id(self._models.driver)].set_aside():
                with anyio.move_on_after(CONSULTING_SHARE * timeout_s) as consulting:
                    await coach.consult(review, batches, self._models.coach or self._models.driver)
                for guideline in coach.proposals(review, batches):
                    scenes = episodes.scenes_of(guideline.when)
                    await rehearse(review, guideline, scenes, self._prompter_for, self._endpoint_for, timeout_s)
                if not consulting.cancelled_caught:
                    review.status = "reviewed" if review.verdicts else "failed"
                await self._warm_up(review)

    async def _warm_up(self, review: Review) -> None:
        """Have the next round's prefix cached before a whole fleet asks with it."""
        prompter = self._prompter_for(review.having("kept"))
        for endpoint in (channel.endpoint for channel in self._channels.values()):
            if prompter.system != self._prompter.system or endpoint.info.concurrency == 1:
                with suppress(LlmError):
                    await endpoint.ask(prompter.warm_up(), self._coach_options.timeout_s)

    def _open_channels(self, lockstep: bool) -> dict[int, Channel]:
        """One for each endpoint, by its identity."""
        models, named = self._models, self._scheduler.channels
        kind = LockstepChannel if lockstep else RawChannel if self._options.raw else RealtimeChannel
        endpoints = (models.driver, models.near_ego or models.driver, *models.by_persona.values())
        for endpoint in {id(endpoint): endpoint for endpoint in endpoints}.values():
            label = endpoint.info.label
            name = f"{label} #{len(named) + 1}" if label in named else label
            named[name] = kind(name, endpoint, self._scheduler, self._options, self._budget_s)
        return {id(channel.endpoint): channel for channel in named.values()}

    def _prompter_for(self, guidelines: Sequence[Guideline]) -> Prompter:
        several = self._options.drivers_per_request > 1 and not self._options.raw
        return Prompter(self._prompt_options, self._personas, guidelines, several)

    def _endpoint_for(self, observation: Observation) -> Endpoint:
        models = self._models
        if models.near_ego is not None and observation.ego_distance_m <= self._options.near_ego_m:
            return models.near_ego
        return models.by_persona.get(observation.persona, models.driver)

    def _decision(self, observation: Observation, tick: int, wall_s: float) -> Decision:
        prompter, driver_id, persona = self._prompter, observation.driver_id, observation.persona
        if (driver := self._drivers.get(driver_id)) is None:
            driver = self._drivers[driver_id] = Driver(deque(maxlen=max(prompter.memory_length, MOST_STEPS + 1)))
        self._arms.enrol(driver_id, persona)
        on_trial = prompter.has_trial and self._arms.on_trial(driver_id, self._version)
        instruction = prompter.instruction(observation)
        worded = wording(observation.scene.bands, bool(instruction))
        guidance = prompter.guidance(persona, worded.topic, on_trial)
        model = self._channels[id(self._endpoint_for(observation))].name
        deadline_s = observation.t_s + self._budget_s
        decision = Decision(
            observation, driver, worded, prompter, guidance, self._version, on_trial, model, tick, wall_s, deadline_s
        )
        if self._options.reuse_key == "prompt":
            decision.key = (model, prompter.digest, digest_of(decision.text()), guidance.digest)
        else:
            scene = (prompter.persona(persona), instruction, prompter.words(worded))
            decision.key = (model, prompter.digest, *scene, guidance.digest)
        return decision
