"""A short driving exam: generated scenes whose right actions follow from the prompt's rules."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product, zip_longest
from typing import Any, NamedTuple

from fleet.agents.prompts import Prompter
from fleet.agents.replies import NAMES, parse_replies
from fleet.agents.words import Topic, wording
from fleet.scene import Action, Bands, Ego, Junction, Leader, Observation, Pace, Scene, Side, Walker
from llm_clients.endpoint import Endpoint
from llm_clients.errors import LlmError
from llm_clients.types import Reply

SECONDS_A_QUESTION = 20.0
LIMITS_MPS = (30 / 3.6, 40 / 3.6, 50 / 3.6)

_SHARE_OF_LIMIT = {Pace.STOPPED: 0.0, Pace.SLOW: 0.5, Pace.NORMAL: 0.97, Pace.FAST: 1.3}
_HALT_FOR = {Topic.PEDESTRIAN_CLOSE, Topic.RED_LIGHT, Topic.YELLOW_LIGHT, Topic.STOPPED_CAR}
_OPEN_WAY = {Topic.GREEN_LIGHT, Topic.JUNCTION, Topic.CLEAR_ROAD}


class Rule(NamedTuple):
    name: str
    right: tuple[Action, ...]


class Question(NamedTuple):
    rule: Rule
    words: str
    observation: Observation


def rule_for(bands: Bands) -> Rule | None:
    """None where good drivers could differ."""
    topic, pace = wording(bands, False).topic, bands.pace
    if topic in _HALT_FOR:
        return Rule("halt", (Action.STOP,))
    if topic in (Topic.CAR_CLOSE, Topic.PEDESTRIAN_FAR) and pace >= Pace.NORMAL:
        return Rule("ease off", (Action.SPEED_DOWN,))
    if topic not in _OPEN_WAY or bands.route_side:
        return None
    return {
        Pace.STOPPED: Rule("move off", (Action.NORMAL_BEHAVIOR, Action.SPEED_UP)),
        Pace.SLOW: Rule("keep going", (Action.NORMAL_BEHAVIOR, Action.SPEED_UP)),
        Pace.NORMAL: Rule("keep going", (Action.NORMAL_BEHAVIOR, Action.MAINTAIN_SPEED)),
        Pace.FAST: Rule("ease off", (Action.SPEED_DOWN,)),
    }[pace]


def set_exam(prompter: Prompter, most: int, seed: int) -> list[Question]:
    """Scenes that read differently from each other and from every example, as evenly over the answers as can be."""
    rng = random.Random(seed)
    examples = "\n".join(question for question, _ in prompter.warm_up().examples).splitlines()
    seen = {line.removeprefix("Scene: ") for line in examples}
    scenes = list(_every_scene())
    rng.shuffle(scenes)
    by_answer: dict[Action, list[Question]] = defaultdict(list)
    for bands in scenes:
        words = prompter.words(wording(bands, False))
        if words not in seen and (rule := rule_for(bands)):
            seen.add(words)
            by_answer[rule.right[0]].append(Question(rule, words, _observe(bands, rng)))
    in_turn = chain.from_iterable(zip_longest(*by_answer.values()))
    return list(islice(filter(None, in_turn), most))


async def sit_exam(endpoint: Endpoint, prompter: Prompter, questions: Sequence[Question]) -> dict[str, Any]:
    """A question with no usable answer counts as wrong."""
    prompts = [prompter.single(question.observation) for question in questions]
    replies = await endpoint.ask_many(prompts, timeout_s=SECONDS_A_QUESTION * len(prompts))
    marked = [_mark(question, reply) for question, reply in zip(questions, replies, strict=True)]
    ((constant, count),) = Counter(action for one in questions for action in one.rule.right).most_common(1)
    return {
        "scenes": len(marked),
        "score": sum(one["correct"] for one in marked) / len(marked),
        "unanswered": sum(one["action"] is None for one in marked),
        "best_constant": {"action": NAMES[constant], "score": count / len(marked)},
        "answers": marked,
    }


def _mark(question: Question, outcome: Reply | LlmError) -> dict[str, Any]:
    reply = None if isinstance(outcome, LlmError) else parse_replies(outcome.text, 1)[0]
    return {
        "rule": question.rule.name,
        "scene": question.words,
        "right": [NAMES[action] for action in question.rule.right],
        "action": NAMES[reply.action] if reply else None,
        "explanation": reply.explanation if reply else str(outcome) if isinstance(outcome, LlmError) else outcome.text,
        "correct": reply is not None and reply.action in question.rule.right,
    }


def _every_scene() -> Iterator[Bands]:
    """With one hazard at most, so that no two rules compete."""
    free = (False, True)
    for pace, leader, junction, walker, left, right in product(Pace, Leader, Junction, Walker, free, free):
        if (leader > Leader.AHEAD) + (junction > Junction.GREEN) + bool(walker) <= 1 and not (leader and walker):
            yield Bands(pace, leader, junction, walker, left, right, Side.NONE, Ego.NONE)


def _observe(bands: Bands, rng: random.Random) -> Observation:
    """Figures that say the same as the words."""
    limit_mps = rng.choice(LIMITS_MPS)
    speed_mps = limit_mps * _SHARE_OF_LIMIT[bands.pace]
    close_m = rng.uniform(2, 4) + speed_mps * (1 + speed_mps / 8)
    gap_m, leader_mps = {
        Leader.NONE: (None, None),
        Leader.STOPPED: (close_m, 0.0),
        Leader.CLOSE: (2 + 0.4 * speed_mps, 0.85 * speed_mps),
    }.get(bands.leader, (close_m + 20, limit_mps))
    junction_m = None if bands.junction == Junction.NONE else close_m + rng.uniform(0, 2)
    walker_m = {Walker.CLOSE: close_m, Walker.FAR: close_m + 15}.get(bands.walker)
    scene = Scene(bands, speed_mps, limit_mps, gap_m, leader_mps, None, junction_m, Side.NONE, walker_m, None)
    return Observation(0, 0.0, scene, "", "", 0.0, True, math.inf)
