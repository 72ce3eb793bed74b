"""Read what a model wrote. Fences, prose, letter case and a cut-off end are forgiven; an unclear action is not."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from fleet.scene import Action
from fleet.text import one_line

NAMES = tuple(action.name.lower() for action in Action)
MAX_REPLY_CHARS = 64_000
MAX_FIELD_CHARS = 300

_ACTIONS = {name.replace("_", ""): Action(code) for code, name in enumerate(NAMES)} | {
    "normalbehaviour": Action.NORMAL_BEHAVIOR,
    "slowdown": Action.SPEED_DOWN,
    "lanechangeleft": Action.LANE_CHANGING_LEFT,
    "lanechangeright": Action.LANE_CHANGING_RIGHT,
}
_SEPARATORS = re.compile(r"[\s_.*`\"'-]+")
_FIELD = re.compile(
    r"""["'](\w{1,20})["']\s{0,8}:\s{0,8}(?:"((?:[^"\\]|\\.){0,2000})"|'([^']{0,2000})'|(\d{1,4}|true|false)(?=\W))"""
)
_WHOLE_ACTION = re.compile(r'"action"\s{0,8}:\s{0,8}"[^"]{1,30}"', re.IGNORECASE)
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL | re.IGNORECASE)
_ACTION_LINE = re.compile(r"^[ *-]{0,8}action[ *]{0,4}:(.{1,40})$", re.IGNORECASE | re.MULTILINE)


class Reply(NamedTuple):
    action: Action
    situation: str = ""
    explanation: str = ""


def action_named(name: object) -> Action | None:
    return _ACTIONS.get(_SEPARATORS.sub("", name).lower()) if isinstance(name, str) else None


def parse_replies(text: str, count: int) -> list[Reply | None]:
    """One reply for each of `count` drivers, None where there is no clear one. `text` may be unfinished."""
    if len(text) > MAX_REPLY_CHARS:
        return [None] * count
    replies = [_reply(fields) for fields in numbered(text, "driver", "action", count)]
    if count == 1 and replies[0] is None and "{" not in text:
        said = _THINKING.sub("", text)
        actions = {action_named(name) for name in _ACTION_LINE.findall(said) or [said]}
        if len(actions) == 1 and (action := actions.pop()) is not None:
            return [Reply(action)]
    return replies


def ends_an_action(text: str, piece: str) -> bool:
    """Whether the newest piece of a streaming reply completes an action. Much cheaper than parsing."""
    start = len(text) - len(piece)
    return '"' in piece and any(found.end() > start for found in _WHOLE_ACTION.finditer(text, max(0, start - 60)))


def numbered(text: str, number_key: str, main_key: str, count: int) -> list[dict[str, Any]]:
    """The objects that hold `main_key`, placed by their number; empty where there is none, or two disagree.

    Objects without numbers are placed by order only if all are there, so that nobody gets another's answer.
    """
    found = [fields for fields in _objects(text, main_key) if main_key in fields]
    if count > 1 and len(found) == count and not any(number_key in fields for fields in found):
        return found
    placed: list[list[dict[str, Any]]] = [[] for _ in range(count)]
    places = {str(place + 1): place for place in range(count)}
    for fields in found:
        place = 0 if count == 1 else places.get(str(fields.get(number_key)).lower().removeprefix(number_key).strip())
        if place is not None:
            placed[place].append(fields)
    return [same[0] if same and all(one[main_key] == same[0][main_key] for one in same) else {} for same in placed]


def said(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    return one_line(value[:MAX_FIELD_CHARS]).strip() if isinstance(value, str) else ""


def _reply(fields: dict[str, Any]) -> Reply | None:
    action = action_named(fields.get("action"))
    if action is None:
        return None
    return Reply(action, said(fields, "situation"), said(fields, "explanation") or said(fields, "reasoning"))


def _objects(text: str, main_key: str) -> list[dict[str, Any]]:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return list(_salvage(_THINKING.sub("", text[:MAX_REPLY_CHARS])))
    if isinstance(value, dict) and not any(key.lower() == main_key for key in value):
        value = next((inner for inner in value.values() if isinstance(inner, list)), list(value.values()))
    items = value if isinstance(value, list) else [value]
    return [{key.lower(): inner for key, inner in item.items()} for item in items if isinstance(item, dict)]


def _salvage(text: str) -> Iterator[dict[str, Any]]:
    """The complete fields of each object in text that is not JSON as a whole."""
    fields: dict[str, Any] = {}
    end = 0
    for match in _FIELD.finditer(text):
        key = match[1].lower()
        if key in fields or "{" in text[end : match.start()]:
            yield fields
            fields = {}
        fields[key] = (match[2] or match[3] or match[4] or "").replace('\\"', '"')
        end = match.end()
    yield fields
