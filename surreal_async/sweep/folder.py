"""A sweep's folder. A run is finished once its result is there, which is all that a resume needs to know."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from fleet.agents.files import read_json
from surreal_async.errors import BadInput
from surreal_async.record.folder import as_json, check_free, choose, write_file
from surreal_async.sweep.messages import Result
from surreal_async.sweep.plan import Job


class _Saved(BaseModel):
    fingerprint: str
    figures: dict[str, float | None]
    model: dict[str, Any]
    error: str
    host: str


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: dict[str, Result] = {}

    def load(self, jobs: Sequence[Job]) -> list[Job]:
        """Returns the jobs that are still to do, the failed ones among them."""
        for job in jobs:
            if self._file(job).exists() and not (saved := read_json(self._file(job), _Saved)).error:
                if saved.fingerprint != job.fingerprint:
                    raise BadInput(f"{self.path} holds {job.name} with other settings or files; choose another --out")
                self.results[job.name] = Result(**saved.model_dump(exclude={"fingerprint"}))
        return [job for job in jobs if job.name not in self.results]

    def save(self, job: Job, result: Result) -> None:
        write_file(self._file(job), as_json({"fingerprint": job.fingerprint, **result._asdict()}))
        self.results[job.name] = result

    def _file(self, job: Job) -> Path:
        return self.path / "results" / f"{job.name}.json"


@contextmanager
def open_folder(out: Path | None) -> Iterator[SweepFolder]:
    """A new folder, or that of an earlier sweep which is no longer running."""
    if not (out and (out / "results").is_dir() and (out / "runs").is_dir()):
        check_free(out)
    path = choose(out).absolute()
    for name in ("results", "runs"):
        (path / name).mkdir(exist_ok=True)
    try:
        lock = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout:
        raise BadInput(f"another sweep is running in {path}") from None
    with lock:
        yield SweepFolder(path)
