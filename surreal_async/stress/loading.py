"""Reads a suite from a file, flags and assignments."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from surreal_async.config import gather
from surreal_async.settings import read_toml
from surreal_async.stress.options import SHIPPED_SUITE, Brief, Suite

AnySuite = TypeVar("AnySuite", bound=Suite)


def load_suite(
    file: str | PathLike[str] | None, flags: Iterable[tuple[str, Any, str]] = (), assignments: Iterable[str] = ()
) -> Suite:
    """With no file, the shipped suite. Its briefs also serve a file that lists none."""
    settings = gather(Suite, file or SHIPPED_SUITE, flags, assignments)
    if "seed" in settings.values and settings.origin_of("seed") != settings.origin_of("seeds"):
        settings.values.pop("seeds", None)
    return completed(settings.validate(), Path(file).absolute().parent if file else Path.cwd())


def completed(suite: AnySuite, folder: Path) -> AnySuite:
    """With the shipped briefs, and `folder` for the stack, unless it has its own."""
    briefs = tuple(Brief(**brief) for brief in read_toml(SHIPPED_SUITE)["briefs"])
    stack = suite.stack.model_copy(update={"folder": suite.stack.folder or folder})
    return suite.model_copy(update={"stack": stack, "briefs": briefs if suite.briefs is None else suite.briefs})
