"""The data files that a researcher can edit, and the one way that files are read here."""

import difflib
from collections.abc import Callable, Iterable
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import orjson
import tomli
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from fleet.agents.options import Preset
from fleet.agents.replies import NAMES
from fleet.agents.words import one_line
from fleet.errors import BadFleetInput
from fleet.scene import Action

PACKAGED = Path(__file__).parent / "data"
MAX_FILE_BYTES = 64 << 20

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
    return _read(path, model, tomli.loads)


def read_json(path: Path, model: type[Model]) -> Model:
    return _read(path, model, orjson.loads)


def _read(path: Path, model: type[Model], parse: Callable[[str], Any]) -> Model:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"larger than {MAX_FILE_BYTES >> 20} MB")
        return model.model_validate(parse(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(map(str, first["loc"])) or "the whole file"
        reason = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            reason = f"unknown key; the nearest is {_nearest(str(first['loc'][-1]), _keys_beside(model, first['loc']))}"
        raise BadFleetInput(one_line(f"{path}: {key}: {reason}")) from None
    except UnicodeDecodeError:
        raise BadFleetInput(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise BadFleetInput(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadFleetInput(one_line(f"{path}: {error}")) from None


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
