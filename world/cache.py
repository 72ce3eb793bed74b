"""Where compiled kernels and maps are kept between runs."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from world.errors import WorldError

KEPT_UNUSED_S = 30 * 24 * 3600

_OURS = re.compile(r"[0-9a-f]{16}|[0-9a-f]{32}\.(npz|\d+\.part)")  # SURREAL_CACHE may hold a user's files too


def cache_entry(kind: str, name: str) -> Path:
    """The place of a file or folder that is named after a digest. Asking for a new one clears out disused ones."""
    folder = (Path(os.environ.get("SURREAL_CACHE") or user_cache_path("surreal-async")).expanduser() / kind).resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WorldError(f"cannot keep a cache in {folder}: {error.strerror}; set SURREAL_CACHE") from None
    with suppress(OSError):  # the cache is read-only, or another run is clearing it too
        if (folder / name).exists():
            os.utime(folder / name)
        else:
            _remove_disused(folder)
    return folder / name


def _remove_disused(folder: Path) -> None:
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name) and path.stat().st_mtime < time.time() - KEPT_UNUSED_S:
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
