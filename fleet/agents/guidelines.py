"""The fleet's long-term guidelines, and `guidelines.json`, which users can edit and start from."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from fleet.agents.files import Entry, by_name, read_json
from fleet.agents.words import PHRASES, Topic
from fleet.errors import BadFleetInput
from fleet.text import one_line

MAX_DROPPED = 100


class Guideline(Entry):
    text: Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(one_line)]
    when: Annotated[Topic, by_name(Topic)] | None = None
    persona: str | None = None
    status: Annotated[Literal["kept", "trial", "dropped"], BeforeValidator(lambda name: str(name).lower())] = "kept"
    round: int | None = None  # after which the coach wrote it; None for a user's, which the coach never removes
    evidence: str = ""
    trial: str = ""  # what its trial showed

    @model_validator(mode="before")
    @classmethod
    def _plain_text(cls, value: object) -> object:
        return {"text": value} if isinstance(value, str) else value

    def applies(self, persona: str, topic: Topic, on_trial: bool) -> bool:
        return self.when in (None, topic) and self.persona in (None, persona) and (on_trial or self.status == "kept")

    @property
    def with_scope(self) -> str:
        return f"({PHRASES[self.when]}) {self.text}" if self.when else self.text


class Version(Entry):
    """The list as it stood after a round, with the review that made it. Decisions name theirs by its index."""

    after_round: int | None = None
    guidelines: tuple[Guideline, ...] = ()
    review: dict[str, Any] | None = None


class Book(Entry):
    model_config = ConfigDict(frozen=False)

    format_version: Literal[1] = 1
    guidelines: tuple[Guideline, ...] = Field(max_length=200)
    dropped: tuple[Guideline, ...] = ()
    rounds: tuple[Version, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _plain_list(cls, value: object) -> object:
        return {"guidelines": value} if isinstance(value, list) else value

    @property
    def version(self) -> int:
        return len(self.rounds) - 1

    def revise(self, round_no: int, guidelines: list[Guideline], review: dict[str, Any]) -> None:
        self.guidelines = tuple(one for one in guidelines if one.status != "dropped")
        self.dropped = (*self.dropped, *(one for one in guidelines if one.status == "dropped"))[-MAX_DROPPED:]
        self.rounds = (*self.rounds, Version(after_round=round_no, guidelines=self.guidelines, review=review))


def open_book(path: Path | None, personas: list[str]) -> Book:
    """A new run's book: empty, or what a file or run folder holds now, without its history."""
    if path is None:
        return Book(guidelines=(), rounds=(Version(),))
    path = path / "guidelines.json" if path.is_dir() else path
    book = read_json(path, Book)
    current = tuple(_with_known_persona(one, personas, path) for one in book.guidelines if one.status != "dropped")
    return Book(guidelines=current, dropped=book.dropped, rounds=(Version(guidelines=current),))


def _with_known_persona(guideline: Guideline, personas: list[str], path: Path) -> Guideline:
    if guideline.persona is None:
        return guideline
    name = {name.casefold(): name for name in personas}.get(guideline.persona.casefold())
    if name is None:
        raise BadFleetInput(f"{path}: persona {guideline.persona!r} is not one of {', '.join(personas)}")
    return guideline.model_copy(update={"persona": name})
