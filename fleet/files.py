"""The one way that a user's TOML or JSON file is read. Each complaint starts with the file's name."""

import re
from collections.abc import Callable, Mapping
from json import detect_encoding
from pathlib import Path
from typing import Any

import orjson
import tomli

from fleet.errors import BadFleetInput

MAX_TOML_MB = 1
MAX_JSON_MB = 64

BACKSLASH_ADVICE = "write a Windows path with / or in 'single quotes'"
_BAD_ESCAPE = re.compile(r"Unescaped|Invalid hex|Escaped character")


def parse_toml(path: Path) -> dict[str, Any]:
    return _parse(path, "TOML", tomli.loads, MAX_TOML_MB)


def parse_json(path: Path) -> Any:
    return _parse(path, "JSON", orjson.loads, MAX_JSON_MB)


def with_plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """Keys in lower case. Raises ValueError for two that differ only in case."""
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if plain_name(key) in plain:
            raise ValueError(f"{plain_name(key)!r} is set twice")
        plain[plain_name(key)] = value
    return plain


def plain_name(name: str) -> str:
    return name.strip().lower()


def _parse(path: Path, language: str, parse: Callable[[str], Any], max_mb: int) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(max_mb * 2**20 + 1)
    except OSError as error:
        raise BadFleetInput(f"{path}: {error.strerror}") from None
    if len(content) > max_mb * 2**20:
        raise BadFleetInput(f"{path}: a {language} file can be at most {max_mb} MB")
    try:
        return parse(content.decode(detect_encoding(content)))  # by its mark: PowerShell's `>` writes UTF-16
    except UnicodeDecodeError:
        raise BadFleetInput(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        advice = f"; {BACKSLASH_ADVICE}" if _BAD_ESCAPE.match(str(error)) else ""
        raise BadFleetInput(f"{path}: not valid {language}: {error}{advice}") from None
