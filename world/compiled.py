"""Record arrays, and the compiled kernels that work on them."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from world.cache import cache_entry

Rows: TypeAlias = NDArray[Any]
Row: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).resolve().parents[1]
_OWN_IMPORT = re.compile(rb"^from ((?:world|fleet)[\w.]*) import", re.MULTILINE)


def record(**fields: Any) -> np.dtype[Any]:
    """A row type whose fields read as attributes, compiled or not."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def kernel(function: Function) -> Function:
    """Compile a function that makes no arrays, which spares it all reference counting."""
    return _compile(function, _nrt=False)


def inner(function: Function) -> Function:
    """Like `kernel`, for a function that only other kernels call. It compiles faster, and Python must not call it."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes or returns arrays."""
    return _compile(function)


def source_digest(module: str) -> str:
    """A fingerprint of a module and of all that it imports from this project."""
    seen: set[Path] = set()
    waiting = [module]
    while waiting:
        for path in set(_files_of(waiting.pop())) - seen:
            seen.add(path)
            waiting += [name.decode() for name in _OWN_IMPORT.findall(_source(path))]
    return hashlib.sha256(b"".join(map(_source, sorted(seen))) + sys.version.encode()).hexdigest()[:16]


def _compile(function: Function, **options: bool) -> Function:
    # Numba's cache misses an edit to a callee in another file, so the folder's name covers those files.
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _kernel_folder(function.__module__)
    try:
        return numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _kernel_folder(module: str) -> str:
    return str(cache_entry("kernels", source_digest(module)))


@cache
def _files_of(module: str) -> list[Path]:
    path = _ROOT.joinpath(*module.split("."))
    return list(path.glob("*.py")) if path.is_dir() else list(path.parent.glob(f"{path.name}.py"))


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()
