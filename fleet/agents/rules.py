"""What the simulated endpoint answers: rules over a prompt's words. They are not a language model.

Settings: `always` (an action), `random` (true), `coach` (`harmful` or `garbled`).
"""

import random
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import orjson

from fleet.agents.replies import NAMES
from fleet.agents.words import ADVICE, EGOS, FREE_LANES, PACES, PHRASES, ROUTES, SLOWED, Topic
from fleet.scene import Action, Ego, Pace, Side
from llm_clients.types import Prompt

_NUMBERED = re.compile(r"^(?:Driver|Case) \d+\n", re.MULTILINE)
_CHANGES = {Side.LEFT: Action.LANE_CHANGING_LEFT, Side.RIGHT: Action.LANE_CHANGING_RIGHT}
_HALT_FOR = {Topic.PEDESTRIAN_CLOSE, Topic.RED_LIGHT, Topic.YELLOW_LIGHT}
_SLOW_FOR = {Topic.GIVE_WAY, Topic.CAR_CLOSE, Topic.PEDESTRIAN_FAR}
_HASTY = re.compile("aggressive|impatient|hurry", re.IGNORECASE)
_CARELESS = re.compile("novice|inexperienced|new driver|learn", re.IGNORECASE)

Lines = dict[str, str]


def answer(prompt: Prompt, settings: Mapping[str, str]) -> str:
    parts = _NUMBERED.split(prompt.question)
    is_numbered = len(parts) > 1
    asked = [_lines(part) for part in parts[is_numbered:]]
    if "Result" in asked[0]:
        if settings.get("coach") == "garbled":
            return '{"reviews": [{"case": the the the'
        name, key, replies = "reviews", "case", [_verdict(lines, settings) for lines in asked]
    else:
        name, key, replies = "drivers", "driver", [_decision(lines, prompt, settings) for lines in asked]
    listed = {name: [{key: number, **reply} for number, reply in enumerate(replies, 1)]}
    return orjson.dumps(listed if is_numbered else replies[0]).decode()


def _lines(text: str) -> Lines:
    return {label: rest for label, _, rest in (line.partition(": ") for line in text.split("\n"))}


def _decision(lines: Lines, prompt: Prompt, settings: Mapping[str, str]) -> dict[str, str]:
    scene = lines.get("Scene", "")
    if "always" in settings:
        name = settings["always"]
    elif settings.get("random", "false").lower() != "false":
        name = random.Random(repr(lines)).choice(NAMES)  # the same question gets the same answer, for lockstep
    else:
        briefed = _briefed(lines.get("Instruction", "").lower(), scene)
        advised = _advised(lines.get("Advice") or _shared_advice(prompt.system, _topic(scene)), scene)
        told = _advised(lines.get("Instruction", ""), scene)
        choices = (told, briefed, advised, _in_character(lines.get("Persona", ""), scene), _sensible(scene))
        name = NAMES[next(action for action in choices if action is not None)]
    words = {"situation": PHRASES[_topic(scene)], "explanation": f"The simulated endpoint's rules give {name}."}
    return {"action": name} | words if "keys action" in prompt.system else words | {"action": name}


@lru_cache(maxsize=4096)
def _topic(scene: str) -> Topic:
    route_is_free = any(ROUTES[side] in scene and FREE_LANES[side] in scene for side in ROUTES)
    found = (topic for topic in Topic if (route_is_free if topic is Topic.ROUTE_LANE else PHRASES[topic] in scene))
    return next(found, Topic.CLEAR_ROAD)


def _is_slow(scene: str) -> bool:
    return PACES[Pace.SLOW] in scene or SLOWED in scene


def _sensible(scene: str) -> Action:
    topic = _topic(scene)
    if topic in _HALT_FOR:
        return Action.STOP
    if PACES[Pace.STOPPED] in scene:
        return Action.NORMAL_BEHAVIOR
    if topic in (Topic.STOPPED_CAR, Topic.STOP_SIGN):
        return Action.STOP
    if (topic in _SLOW_FOR and not _is_slow(scene)) or PACES[Pace.FAST] in scene:
        return Action.SPEED_DOWN
    if topic is Topic.ROUTE_LANE:
        return _CHANGES[Side.LEFT if ROUTES[Side.LEFT] in scene else Side.RIGHT]
    if topic is Topic.SLOW_CAR and FREE_LANES[Side.LEFT] in scene and ROUTES[Side.RIGHT] not in scene:
        return Action.LANE_CHANGING_LEFT
    cruising = topic is Topic.CLEAR_ROAD and PACES[Pace.NORMAL] in scene
    return Action.MAINTAIN_SPEED if cruising else Action.NORMAL_BEHAVIOR


def _in_character(persona: str, scene: str) -> Action | None:
    """Habits that give a coach something to find."""
    if PACES[Pace.NORMAL] not in scene:
        return None
    if _topic(scene) is Topic.CLEAR_ROAD and _HASTY.search(persona):
        return Action.SPEED_UP
    if _topic(scene) is Topic.CAR_CLOSE and (_HASTY.search(persona) or _CARELESS.search(persona)):
        return Action.MAINTAIN_SPEED
    return None


@lru_cache(maxsize=256)
def _shared_advice(system: str, topic: Topic) -> str:
    return "".join(line for line in system.split("\n") if line.startswith(f"- ({PHRASES[topic]})"))


def _advised(advice: str, scene: str) -> Action | None:
    named = next((action for action in Action if f"hoose {NAMES[action]}" in advice or ADVICE[action] in advice), None)
    return None if named == Action.SPEED_DOWN and PACES[Pace.STOPPED] in scene else named


def _briefed(brief: str, scene: str) -> Action | None:
    if not brief:
        return None
    ego = next((ego for ego, phrase in EGOS.items() if phrase in scene), Ego.NONE)
    topic, standing = _topic(scene), PACES[Pace.STOPPED] in scene
    push_on = Action.SPEED_UP if standing or _is_slow(scene) else Action.MAINTAIN_SPEED
    in_the_way = any(PHRASES[one] in scene for one in (Topic.PEDESTRIAN_CLOSE, Topic.STOPPED_CAR))
    if "cut" in brief and ego in (Ego.LEFT_BEHIND, Ego.RIGHT_BEHIND):
        return _CHANGES[Side.LEFT if ego == Ego.LEFT_BEHIND else Side.RIGHT]
    if re.search(r"\bbrak|\bstop\b", brief) and ego == Ego.BEHIND and not standing:
        return Action.STOP
    if in_the_way:
        return None
    if "cut" in brief and ego in (Ego.LEFT_AHEAD, Ego.RIGHT_AHEAD) and _sensible(scene) != Action.STOP:
        return Action.SPEED_UP
    if re.search("tailgat|close behind", brief) and ego == Ego.AHEAD and _sensible(scene) != Action.STOP:
        return Action.SPEED_UP
    if re.search("yield|give way|pull out", brief) and ego == Ego.CROSSING:
        return push_on
    if re.search(r"\bred\b", brief) and topic in (Topic.RED_LIGHT, Topic.YELLOW_LIGHT) and ego != Ego.NONE:
        return push_on
    return None


def _verdict(lines: Lines, settings: Mapping[str, str]) -> dict[str, Any]:
    scene, chose = lines.get("Scene", ""), lines.get("Chose")
    better = _sensible(scene)
    if better == Action.MAINTAIN_SPEED:
        better = Action.NORMAL_BEHAVIOR
    good = lines["Result"] == "no incident" or NAMES[better] == chose
    guideline = "" if good else f"Choose {NAMES[better]} here, as an experienced driver would."
    if settings.get("coach") == "harmful":
        good, guideline = False, "Choose speed_up here, whatever is ahead."
        better = Action.SPEED_DOWN if chose == NAMES[Action.NORMAL_BEHAVIOR] else Action.NORMAL_BEHAVIOR
    return {
        "explanation": f"The simulated endpoint's rules give {NAMES[better]}.",
        "verdict": "good" if good else "bad",
        "action": NAMES[better],
        "guideline": guideline,
        "persona_only": "," not in lines.get("Personas", ","),
    }
