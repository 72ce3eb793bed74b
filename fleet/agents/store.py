"""Answers that can be reused, optionally kept between runs."""

import os
from collections import OrderedDict
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from fleet.agents.files import ActionName, Entry, read_json
from fleet.agents.replies import Reply
from fleet.errors import BadFleetInput

MAX_ANSWERS = 30_000

Key: TypeAlias = tuple[str, ...]  # all that makes two questions the same; the last part stands for the guidelines


class Stored(NamedTuple):
    reply: Reply
    request: int | None  # None from an earlier run


class _Saved(Entry):
    key: tuple[str, ...]
    action: ActionName
    situation: str
    explanation: str


class _File(Entry):
    format_version: Literal[1]
    answers: list[_Saved]


class Store:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._answers: OrderedDict[Key, Stored] = OrderedDict()
        self._settled: OrderedDict[Key, Stored] = (
            OrderedDict()
        )  # the last in use under no trial, whatever its guidelines
        if path is not None and path.exists():
            for saved in read_json(path, _File).answers:
                self._answers[saved.key] = Stored(Reply(saved.action, saved.situation, saved.explanation), None)
        elif path is not None and not path.parent.is_dir():
            raise BadFleetInput(f"decisions.store: there is no folder {path.parent}")

    def get(self, key: Key) -> Stored | None:
        return self._answers.get(key)

    def outdated(self, key: Key) -> Stored | None:
        """The answer under earlier guidelines. Never one given on trial, which would leak to the other drivers."""
        return self._settled.get(key[:-1])

    def put(self, key: Key, stored: Stored, on_trial: bool) -> None:
        """Add an answer, or mark one as just used."""
        _keep(self._answers, key, stored)
        if not on_trial:
            _keep(self._settled, key[:-1], stored)

    def save(self) -> None:
        if self._path is None:
            return
        answers = [_Saved(key=key, **stored.reply._asdict()) for key, stored in self._answers.items()]
        draft = self._path.with_name(f"{self._path.name}.{os.getpid()}.part")
        try:
            draft.write_text(_File(format_version=1, answers=answers).model_dump_json(), encoding="utf-8")
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)


def _keep(answers: OrderedDict[Key, Stored], key: Key, stored: Stored) -> None:
    answers[key] = stored
    answers.move_to_end(key)
    if len(answers) > MAX_ANSWERS:
        answers.popitem(last=False)
