"""JSON and arrays in one block of bytes, which static/unpack.js opens without copying."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import orjson

from surreal_async.views.markup import Html, tag
from world.compiled import Rows

_ALIGNMENT = 8
_EFFORT = 3  # higher levels take several times as long for a tenth less


def pack(facts: Mapping[str, Any], arrays: Mapping[str, Rows]) -> bytes:
    """The length of a JSON header, the header, then each array. All are padded to whole words."""
    layout = [(name, array.dtype.name, array.size) for name, array in arrays.items()]
    header = orjson.dumps([facts, layout], option=orjson.OPT_SERIALIZE_NUMPY)
    pieces = [len(header).to_bytes(4, "little"), header, *(array.tobytes() for array in arrays.values())]
    return b"".join(part for piece in pieces for part in (piece, bytes(-len(piece) % _ALIGNMENT)))


def embedded(name: str, packed: bytes) -> Html:
    text = base64.b64encode(zlib.compress(packed, _EFFORT)).decode()
    return tag("script", Html(text), id=name, type="application/octet-stream")
