"""What the coach gets to see: the seconds before incidents, and good driving for contrast, grouped as they happen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from fleet.agents.decision import Recollection
from fleet.agents.sense import HEEDLESS, is_needless_stop
from fleet.agents.words import Topic
from fleet.scene import Action, Observation, Pace

LOOK_BACK_S = 8.0
MOST_STEPS = 4
MOST_DRIVERS = 20
MOST_SAMPLES = 4
NEAR_MISS_RISK = 0.6
SHORT_GAP_S = 0.6
BAD_FOR_EACH_GOOD = 2

GOOD = "no incident"
# Each kind of incident in the coach's words, with how much it counts.
INCIDENTS = {
    "collision": ("a collision", 20.0),
    "override": ("the safety system had to step in", 3.0),
    "near_miss": ("hard braking was needed", 2.0),
    "relocation": ("the car got stuck", 2.0),
    "needless_stop": ("the car stood with nothing in the way", 1.0),
    "short_gap": ("the gap fell under 0.6 s", 1.0),
    "refused": ("the lane change was not possible", 0.3),
}


@dataclass(slots=True)
class Case:
    """Episodes that ended the same way after the same action in the same kind of scene."""

    kind: str
    topic: Topic
    action: Action
    steps: tuple[Recollection, ...]  # the first such episode
    count: int = 0
    chosen: int = 0  # times that this action was chosen in this kind of scene, whatever came of it
    drivers: set[int] = field(default_factory=set)
    personas: Counter[str] = field(default_factory=Counter)

    @property
    def result(self) -> str:
        return INCIDENTS[self.kind][0] if self.kind in INCIDENTS else GOOD


class Episodes:
    """Its size depends on the kinds of scenes, not on the fleet or the length of a round."""

    def __init__(self) -> None:
        self._cases: dict[tuple[str, Topic, Action], Case] = {}
        self._chosen: Counter[tuple[Topic, Action]] = Counter()
        self._samples: dict[Topic, dict[str, Observation]] = {}  # scenes that were met, by their words

    def decided(self, history: Sequence[Recollection]) -> None:
        """Take a driver's newest decision, whose scene also shows what came of the one before."""
        observation, worded, reply = history[-1]
        if observation.instruction:
            return
        self._chosen[worded.topic, reply.action] += 1
        samples = self._samples.setdefault(worded.topic, {})
        if len(samples) < MOST_SAMPLES:
            samples.setdefault(worded.compact, observation)
        if is_needless_stop(worded.topic, observation.scene.bands, reply.action):
            self._add("needless_stop", history, len(history))
        if len(history) > 1:
            self._add(_result(history[-2].observation, observation), history, len(history) - 1)

    def happened(self, kind: str, t_s: float, history: Sequence[Recollection]) -> None:
        in_force = sum(step.observation.t_s < t_s for step in history)  # this tick's decision has had no effect yet
        if kind in INCIDENTS and in_force and t_s - history[in_force - 1].observation.t_s <= LOOK_BACK_S:
            too_late = (
                kind != "relocation" and in_force > 1 and _brakes_late(history[in_force - 2], history[in_force - 1])
            )
            self._add(kind, history, in_force - too_late)

    def scenes_of(self, topic: Topic | None) -> list[Observation]:
        return [scene for kind, scenes in self._samples.items() if topic in (None, kind) for scene in scenes.values()]

    def worth_reviewing(self) -> list[Case]:
        """The worst first, with good driving between them, from the same kinds of scenes where there is some."""
        for case in self._cases.values():
            case.chosen = max(self._chosen[case.topic, case.action], case.count)
        bad = [case for case in self._cases.values() if case.kind != GOOD]
        bad.sort(key=lambda case: -INCIDENTS[case.kind][1] * case.count * (case.count / case.chosen) ** 0.5)
        blamed = {(case.topic, case.action) for case in bad}
        topics = {case.topic for case in bad}
        good = [case for case in self._cases.values() if case.kind == GOOD and (case.topic, case.action) not in blamed]
        good.sort(key=lambda case: (case.topic not in topics, -case.count))
        columns = [bad[start::BAD_FOR_EACH_GOOD] for start in range(BAD_FOR_EACH_GOOD)]
        rows = zip_longest(*columns, good[: len(bad) // BAD_FOR_EACH_GOOD + 2])
        return [case for case in chain.from_iterable(rows) if case is not None]

    def _add(self, kind: str, history: Sequence[Recollection], length: int) -> None:
        observation, worded, reply = history[length - 1]
        if observation.instruction:  # a driver who follows a brief is not to be coached out of it
            return
        key = (kind, worded.topic, reply.action)
        if key not in self._cases:
            steps = list(history)[:length][-MOST_STEPS:]
            recent = tuple(step for step in steps if observation.t_s - step.observation.t_s <= LOOK_BACK_S)
            self._cases[key] = Case(*key, recent)
        case = self._cases[key]
        case.count += 1
        case.personas[observation.persona] += 1
        if len(case.drivers) < MOST_DRIVERS:
            case.drivers.add(observation.driver_id)


def _brakes_late(before: Recollection, last: Recollection) -> bool:
    """Then what went wrong is the action that disregarded traffic, and not the braking."""
    brakes = last.reply.action in (Action.STOP, Action.SPEED_DOWN) and not last.observation.instruction
    return brakes and before.reply.action in HEEDLESS


def _result(before: Observation, after: Observation) -> str:
    if after.risk >= NEAR_MISS_RISK > before.risk:
        return "near_miss"
    return "short_gap" if _is_tailgating(after) and not _is_tailgating(before) else GOOD


def _is_tailgating(observation: Observation) -> bool:
    scene = observation.scene
    gap_m = scene.leader_gap_m
    return gap_m is not None and scene.bands.pace != Pace.STOPPED and gap_m < SHORT_GAP_S * scene.speed_mps
