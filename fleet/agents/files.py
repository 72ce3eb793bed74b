"""The data files that a researcher can edit, and how each is checked."""

import difflib
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError, model_validator

from fleet.agents.options import Preset
from fleet.agents.replies import NAMES
from fleet.errors import BadFleetInput
from fleet.files import parse_json, parse_toml, with_plain_keys
from fleet.scene import Action
from fleet.text import one_line

PACKAGED = Path(__file__).parent / "data"

Model = TypeVar("Model", bound=BaseModel)


def by_name(kind: type[Enum]) -> BeforeValidator:
    """Read a member from its name, however it is cased or spaced."""

    def member(value: object) -> object:
        if isinstance(value, kind):
            return value
        name = "_".join(str(value).upper().replace("-", " ").split())
        if name not in kind.__members__:
            raise ValueError(f"{value!r} is unknown; the nearest is {_nearest(name, kind.__members__)}")
        return kind[name]

    return BeforeValidator(member)


ActionName = Annotated[Action, by_name(Action), PlainSerializer(NAMES.__getitem__)]


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, value: object) -> object:
        return with_plain_keys(value) if isinstance(value, dict) else value


class Example(Entry):
    scene: str
    figures: str = ""
    instruction: str = ""
    advice: str = ""
    situation: str
    explanation: str
    action: ActionName


class DriverTexts(Entry):
    role: str
    meanings: dict[str, str]  # of a question's lines, by label; one that is switched off is left out
    actions: str
    safety_criteria: str
    reply: str
    reply_to_several: str
    examples: tuple[Example, ...] = ()


class CoachTexts(Entry):
    full: str
    compact: str


class Conduct(Entry):
    explanation: str
    action: ActionName


class Pair(Entry):
    situation: str
    expert: Conduct
    novice: Conduct


class Pairs(Entry):
    pairs: tuple[Pair, ...]


def read_toml(path: Path, model: type[Model]) -> Model:
    return _checked(parse_toml(path), model, path)


def read_json(path: Path, model: type[Model]) -> Model:
    return _checked(parse_json(path), model, path)


def _checked(content: Any, model: type[Model], path: Path) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(map(str, first["loc"])) or "the whole file"
        reason = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            reason = f"unknown key; the nearest is {_nearest(str(first['loc'][-1]), _keys_beside(model, first['loc']))}"
        raise BadFleetInput(one_line(f"{path}: {key}: {reason}")) from None


def _nearest(name: str, choices: Iterable[str]) -> str:
    return repr(difflib.get_close_matches(name.lower(), [one.lower() for one in choices], n=1, cutoff=0)[0])


def _keys_beside(model: Any, place: tuple[int | str, ...]) -> Iterable[str]:
    for step in place[:-1]:
        model = get_args(model)[0] if isinstance(step, int) else model.model_fields[step].annotation
    return model.model_fields


def data_file(name: str, folder: Path | None) -> Path:
    """The user's file of that name if there is one, else the packaged one."""
    if folder is None:
        return PACKAGED / name
    known = sorted(path.name for path in PACKAGED.iterdir())
    theirs = {path.name.lower(): path for path in folder.glob("*")}
    if not theirs.keys() & known:
        raise BadFleetInput(f"prompt.folder: {folder} is not a folder that holds any of {', '.join(known)}")
    return theirs.get(name, PACKAGED / name)


def driver_texts(preset: Preset, folder: Path | None) -> DriverTexts:
    return read_toml(data_file(f"{preset}.toml", folder), DriverTexts)
