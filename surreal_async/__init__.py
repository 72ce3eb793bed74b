"""Real-time CARLA traffic driven by language models. Names load on first use, which keeps the import quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surreal_async.shadowing import check_not_shadowed

if TYPE_CHECKING:
    from surreal_async.config import Config, load_config
    from surreal_async.errors import BadInput, SurrealError
    from surreal_async.opening import open_session
    from surreal_async.record.reader import Run
    from surreal_async.session import Session
    from surreal_async.stress.baseline import baseline_policy
    from surreal_async.stress.env import StressEnv as StressEnv
    from surreal_async.traffic import Traffic

# StressEnv is left out, since it needs the extra `gym`.
__all__ = [
    "BadInput",
    "Config",
    "Run",
    "Session",
    "SurrealError",
    "Traffic",
    "baseline_policy",
    "load_config",
    "open_session",
]

_HOMES = {
    "BadInput": "errors",
    "Config": "config",
    "Run": "record.reader",
    "Session": "session",
    "StressEnv": "stress.env",
    "SurrealError": "errors",
    "Traffic": "traffic",
    "baseline_policy": "stress.baseline",
    "load_config": "config",
    "open_session": "opening",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    check_not_shadowed()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
