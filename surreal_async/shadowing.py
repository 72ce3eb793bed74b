"""Our packages have everyday names, which a file beside a user's script can take."""

from importlib.util import find_spec
from pathlib import Path


def check_not_shadowed() -> None:
    root = Path(__file__).resolve().parents[1]
    for name in ("world", "fleet", "llm_clients"):
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != root / name:
            raise ImportError(f"{spec.origin} hides the `{name}` package that surreal-async needs; rename it")
