"""Where compiled kernels and maps are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("SURREAL_CACHE") or user_cache_path("surreal-async")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
