"""The lines of inputs.jsonl: everything that entered the inbox, with the tick that took it."""

from functools import cache
from typing import Any, get_args

import orjson
from pydantic import TypeAdapter

from fleet.inbox import Input

_TYPES = {kind.__name__: kind for kind in get_args(Input)}


def encode_input(tick: int, item: Input) -> bytes:
    line = {"tick": tick, "type": type(item).__name__, "input": item}
    return orjson.dumps(line, default=list, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def decode_input(line: dict[str, Any]) -> Input:
    return _adapter(line["type"]).validate_python(line["input"])


@cache
def _adapter(name: str) -> TypeAdapter[Input]:
    return TypeAdapter(_TYPES[name])
