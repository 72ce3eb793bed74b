"""The fleets that a profile will drive, and what they should cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from fleet.agents.prompts import Prompter
from fleet.personas import load_personas, words_of
from surreal_async.config import Config
from surreal_async.endpoints import Endpoints
from surreal_async.opening import questions_per_s
from surreal_async.profile.exam import Question, set_exam
from surreal_async.profile.options import Mode, ProfileOptions

FLEETS = (10, 40, 160)
WARM_UP_S = 5.0
# An endpoint that answers one question at a time is swamped by a few cars, and is slow to fill the store.
ONE_SLOT_FLEETS = (1, 8, 32)
ONE_SLOT_TUNED_WARM_UP_S = 30.0
DRAIN_BUDGETS = 1.5  # the cars drive on this long, so that the last measured questions can be answered, even late


@dataclass(frozen=True)
class Point:
    """One fleet on one model."""

    mode: Mode
    vehicles: int
    budget_s: float
    warm_up_s: float
    measured_s: float

    @property
    def duration_s(self) -> float:
        return self.warm_up_s + self.measured_s + DRAIN_BUDGETS * self.budget_s

    def config(self, base: Config, out: Path) -> Config:
        decisions = base.decisions.model_copy(update={"budget_s": self.budget_s, "raw": self.mode == "raw"})
        own = {"vehicles": self.vehicles, "duration_s": self.duration_s, "decisions": decisions, "out": out}
        return base.model_copy(update=own)


@dataclass(frozen=True)
class Candidate:
    """A model, open, with all that it will be asked."""

    label: str
    config: Config
    endpoints: Endpoints
    prompter: Prompter
    exam: Sequence[Question]
    points: Sequence[Point]

    def estimate_usd(self) -> float:
        """As if every decision, up to the rate limits known, were a request to the dearest endpoint."""
        prompt, endpoints = self.prompter.typical(), self.endpoints.all
        most_per_s = sum(endpoint.limiter.rate_per_s or math.inf for endpoint in endpoints)
        requests = len(self.exam) + sum(
            min(questions_per_s(point.config(self.config, Path())), most_per_s) * point.duration_s
            for point in self.points
        )
        return requests * max(endpoint.cost_per_request_usd(prompt) for endpoint in endpoints)


def for_profiling(config: Config) -> Config:
    """One round in real time in the embedded world, with nothing else to use the endpoint or the processor."""
    fixed = {"rounds": 1, "clock": "realtime", "carla": None, "follow": False, "wait_for_ego": False}
    sections = {
        "coach": config.coach.model_copy(update={"enabled": False}),
        "llm": config.llm.model_copy(update={"at_spend_cap": "stop"}),
        "models": config.models.model_copy(update={"coach": None}),
    }
    return config.model_copy(update={**fixed, **sections, "measure_humanness": False})


def plan(config: Config, endpoints: Endpoints, options: ProfileOptions) -> Candidate:
    config, one_slot = endpoints.resolve(config), endpoints.all[0].info.concurrency == 1
    assert config.decisions.budget_s

    def warm_up_s(mode: Mode) -> float:
        usual_s = ONE_SLOT_TUNED_WARM_UP_S if one_slot and mode == "tuned" else WARM_UP_S
        return usual_s if options.warm_up_s is None else options.warm_up_s

    sizes = sorted(set(options.vehicles or (ONE_SLOT_FLEETS if one_slot else FLEETS)))
    budgets_s = sorted(set(options.budgets_s or [config.decisions.budget_s]))
    points = [
        Point(mode, size, budget_s, warm_up_s(mode), options.duration_s)
        for size, budget_s, mode in product(sizes, budgets_s, dict.fromkeys(options.modes))
    ]
    prompter = Prompter(config.prompt, words_of(load_personas(config.fleet)))
    label = endpoints.description["label"]
    if config.llm.provider == "simulated" and config.llm.model:
        label += f" as {config.llm.model}"
    return Candidate(label, config, endpoints, prompter, set_exam(prompter, options.exam_scenes, config.seed), points)
