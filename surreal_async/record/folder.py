"""Chooses a run's folder, and writes whole files into it so that a reader never sees half of one."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from surreal_async.errors import BadInput

FORMAT_VERSION = 1


def check_free(out: Path | None) -> None:
    """Refuse a folder that `claim` would, before anything is downloaded or spawned."""
    check_writable(out or Path("runs"))
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise _taken(out)


def check_writable(path: Path) -> None:
    """Whether `path` could be made, or written into if it is a folder."""
    parent = path if os.path.isdir(path) else next(filter(os.path.exists, path.absolute().parents))
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise BadInput(f"cannot write to {path}: {parent} is not a writable folder")


def choose(out: Path | None) -> Path:
    """Make `out`, or else a new folder under runs/ that is named after the time."""
    if out:
        out.mkdir(parents=True, exist_ok=True)
        return out
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in itertools.count(1):
        folder = Path("runs", stamp if attempt == 1 else f"{stamp}_{attempt}").absolute()
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


def claim(out: Path | None) -> Path:
    """A folder that holds no other run, even if two start at once."""
    check_free(out)
    folder = choose(out)
    try:
        (folder / "trajectories").mkdir()
    except FileExistsError:
        raise _taken(folder) from None
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then becomes `path`. Parquet readers skip it, as its name starts with a dot."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def as_json(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def _taken(folder: Path) -> BadInput:
    return BadInput(f"{folder} already exists and is not empty; a run is never overwritten, so choose another --out")
