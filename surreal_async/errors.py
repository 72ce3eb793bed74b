"""What can go wrong, as users see it. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class SurrealError(Exception):
    """A run failed."""


class BadInput(SurrealError, ValueError):
    """A config, flag, map, key or run folder that cannot be used."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise the other packages' errors as the two above, and any error without task groups' wrapping."""
    try:
        yield
    except BaseException as caught:
        error = as_plain(caught)
        if error is caught:
            raise
        raise error from error.__cause__


def as_plain(error: BaseException) -> BaseException:
    # Imported late, so that a user's own world.py gets a clear message first.
    from fleet.errors import FleetError
    from llm_clients.errors import LlmError
    from world.errors import WorldError

    while hasattr(error, "exceptions"):
        error = error.exceptions[0]
    if not isinstance(error, FleetError | LlmError | WorldError):
        return error
    plain = (BadInput if isinstance(error, ValueError) else SurrealError)(str(error))
    plain.__cause__ = error
    return plain
