"""The end of a session, however it comes: our actors go, and the run folder says what happened."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import partial

from surreal_async.errors import SurrealError, as_plain
from surreal_async.links import Link, ends_episode
from surreal_async.patience import patiently
from surreal_async.record.folder import as_json, write_file
from surreal_async.record.manifest import Manifest
from surreal_async.record.recorder import write_failure
from surreal_async.session import Session


class Ending:
    """Until `cover` is called there is no run folder to finish."""

    def __init__(self) -> None:
        self.covered: tuple[Session, Manifest] | None = None

    def cover(self, session: Session, manifest: Manifest) -> None:
        self.covered = session, manifest


@asynccontextmanager
async def closing(link: Link) -> AsyncIterator[Ending]:
    ending, cause, failure, reload = Ending(), None, None, None
    try:
        yield ending
    except BaseException as error:
        cause = as_plain(error)
        if not (ending.covered and ends_episode(ending.covered[0].config, cause)):
            raise
        reload = error  # an ordinary end, so it is raised only when the folder is whole
    finally:
        try:
            failure = _finish_folder(*ending.covered, cause) if ending.covered else None
        finally:
            await link.close()
    if not failure and ending.covered and ending.covered[0].config.measure_humanness:
        await _add_humanness(ending.covered[0])
    if raised := reload or failure:
        raise raised


def _finish_folder(session: Session, manifest: Manifest, cause: BaseException | None) -> SurrealError | None:
    """Returns a failure that only shows now."""
    session.finish()
    status = session.stopped or "complete"
    ordinary = (
        cause is None or ends_episode(session.config, cause) or (isinstance(cause, SystemExit) and not cause.code)
    )
    if not ordinary:
        status = "failed" if isinstance(cause, Exception | SystemExit) else "interrupted"
    failure = session.recorder.failure or (_silent_model(session) if status == "complete" else None)
    error = failure or (cause if status == "failed" else None)
    try:
        manifest.end("failed" if error else status, _in_words(error) if error else None)
        _write_summary(session)
    except OSError as refusal:
        return failure or write_failure(session.folder, refusal)
    return failure


def _in_words(error: BaseException) -> str:
    """Only our own messages are known to hold no secret."""
    return str(error) if isinstance(error, SurrealError) else type(error).__name__


def _silent_model(session: Session) -> SurrealError | None:
    summary, budget_s = session.summary(), session.config.decisions.budget_s or 0.0
    had_time = summary["vehicle_s"] > budget_s * summary["drivers"]
    if not session.agents or summary["model_share"] > 0:
        return None
    error = summary["decisions"].get("last_error")
    if not (had_time or error):
        return None
    cause = error or f"none came within decisions.budget_s, {budget_s:g} s"
    return SurrealError(f"the model gave no usable answer, so rules drove all the way: {cause}")


async def _add_humanness(session: Session) -> None:
    from surreal_async.humanness.distance import measure_humanness

    message = "Comparing the run with human drivers. The folder is otherwise whole, and Ctrl-C skips this."
    humanness = await patiently(partial(measure_humanness, session.folder), message)
    session.extra["distance_to_humans"] = asdict(humanness)
    _write_summary(session)


def _write_summary(session: Session) -> None:
    write_file(session.folder / "summary.json", as_json(session.summary()))
