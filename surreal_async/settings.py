"""Reads any options model from a TOML file and overrides, and explains a mistake in one line."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin

import tomli
from pydantic import BaseModel, ValidationError

from fleet.files import BACKSLASH_ADVICE, parse_toml
from surreal_async.errors import BadInput, plain_errors

Options = TypeVar("Options", bound=BaseModel)

# These keys hold either a name or a file.
_FILE_ENDINGS = {"map": (".xodr", ".osm", ".gz", ".xml"), "model": (".gguf",)}
_ESCAPED = re.compile(r"[\0\b\t\n\f\r]")


@dataclass
class Settings(Generic[Options]):
    """Values on their way to `model`, each with where it came from. Later ones win."""

    model: type[Options]
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)

    def read(self, file: Path) -> None:
        """Paths in a file are relative to that file."""
        self.values = _Tidier(self.model, str(file), file.parent).tidy(read_toml(file), self.model, ())
        self.origins[""] = str(file)

    def set(self, key: str, value: Any, origin: str, folder: Path = Path()) -> None:
        """Replace what a dotted key holds. Text is read as the key's type, and a path from `folder`."""
        names = [name.strip() for name in key.split(".")]
        for name in reversed(names):
            value = {name: value}
        value = _Tidier(self.model, origin, folder).tidy(value, self.model, ())
        table, path = self.values, []
        for depth in range(len(names)):
            ((name, value),) = value.items()
            path.append(name)
            if depth < len(names) - 1:
                if not isinstance(table.get(name), dict):
                    table[name] = {}
                table = table[name]
        table[path[-1]] = value
        self.origins[".".join(path)] = origin

    def assign(self, assignment: str) -> None:
        """Take one `--set KEY=VALUE`. Tables, lists and quoted text are TOML."""
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise BadInput("--set takes KEY=VALUE, as in --set fleet.guard=false")
        value: Any = text.strip()
        if value.startswith(("{", "[", '"', "'")):
            try:
                value = tomli.loads(f"value = {value}")["value"]
            except (tomli.TOMLDecodeError, RecursionError):
                raise BadInput(f'--set: {key}: write a table as {{name = "text"}} and a list as [1, 2]') from None
        self.set(key, value, "--set")

    def validate(self) -> Options:
        try:
            return self.model.model_validate(self.values)
        except ValidationError as error:
            # The value itself is never shown: it may be a pasted key.
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
            problem = problem.replace("valid tuple", "list").replace("valid dictionary", "table")
            raise BadInput(": ".join(filter(None, (self.origin_of(key), key, problem)))) from None

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Add the flag or file to a later complaint that starts with a key, such as one that needs the map."""
        try:
            with plain_errors():
                yield
        except BadInput as error:
            key = str(error).partition(":")[0]
            if key in keys_of(self.model) and (origin := self.origin_of(key)):
                raise BadInput(f"{origin}: {error}") from None
            raise

    def origin_of(self, key: str) -> str:
        """The flag or file that last set this key, a table around it, or a key inside it."""
        for known, origin in reversed(self.origins.items()):
            if key and (f"{key}.".startswith(f"{known}.") or known.startswith(f"{key}.")):
                return origin
        return self.origins.get("", "")


def read_toml(file: Path) -> dict[str, Any]:
    with plain_errors():
        return parse_toml(file)


def keys_of(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Every dotted key, the shallowest first."""
    yield from (prefix + name for name in model.model_fields)
    for name, info in model.model_fields.items():
        for section in filter(_is_section, _alternatives(info.annotation)):
            yield from keys_of(section, f"{prefix}{name}.")


@dataclass(frozen=True)
class _Tidier:
    """Settles letter case, paths and unknown names, which pydantic would take literally."""

    root: type[BaseModel]
    origin: str
    folder: Path

    def tidy(self, value: Any, annotation: Any, path: tuple[str, ...]) -> Any:
        kinds = _alternatives(annotation)
        if NoneType in kinds and isinstance(value, str) and value.lower() == "none":
            return None
        if isinstance(value, bool) and bool not in kinds and {int, float} & set(kinds):
            raise self._mistake(path, "should be a number")
        for kind in kinds:
            shape, parts = get_origin(kind), get_args(kind)
            if isinstance(value, Mapping) and _is_section(kind):
                return self._section(value, kind, path)
            if isinstance(value, Mapping) and shape in (dict, Mapping):
                return {name: self.tidy(item, parts[1], (*path, name)) for name, item in value.items()}
            if isinstance(value, str) and shape in (list, tuple) and len(kinds) == 1:
                value = [item.strip() for item in value.split(",") if item.strip()]
            if isinstance(value, list | tuple) and shape in (list, tuple):
                return [self.tidy(item, parts[0], (*path, str(index))) for index, item in enumerate(value)]
            if isinstance(value, str) and shape is Literal and str not in kinds:
                return self._choice(value, parts, path)
            if isinstance(value, str | Path) and (kind is Path or self._names_a_file(path[-1], value)):
                if _ESCAPED.search(str(value)):  # TOML reads the start of \town as a tab
                    raise self._mistake(path, f"holds a control character; {BACKSLASH_ADVICE}")
                return os.path.abspath(self.folder / os.path.expanduser(value))
        if value is not None and _is_section(kinds[0]) and not isinstance(value, BaseModel):
            raise self._mistake(path, f"should be a table, with keys such as {next(iter(kinds[0].model_fields))}")
        return value

    def _section(self, table: Mapping[str, Any], model: type[BaseModel], path: tuple[str, ...]) -> dict[str, Any]:
        tidied: dict[str, Any] = {}
        for written, value in table.items():
            name = _folded(written)
            if name not in model.model_fields:
                raise self._mistake((*path, written), f"unknown key; did you mean {self._key_like(name, model, path)}?")
            if name in tidied:
                raise self._mistake((*path, name), "is set twice")
            tidied[name] = self.tidy(value, model.model_fields[name].annotation, (*path, name))
        return tidied

    def _key_like(self, name: str, model: type[BaseModel], path: tuple[str, ...]) -> str:
        """A close key of the same table, else the same name in another table, else the least distant."""
        if close := difflib.get_close_matches(name, model.model_fields, n=1, cutoff=0.75):
            return ".".join((*path, close[0]))
        elsewhere = (key for key in keys_of(self.root) if key.rpartition(".")[2] == name)
        return next(elsewhere, ".".join((*path, _nearest(name, model.model_fields))))

    def _choice(self, value: str, choices: tuple[Any, ...], path: tuple[str, ...]) -> Any:
        by_name = {_folded(str(choice)): choice for choice in choices}
        if _folded(value) not in by_name:
            nearest = by_name[_nearest(_folded(value), by_name)]
            raise self._mistake(path, f"should be one of {', '.join(map(str, choices))}; did you mean {nearest}?")
        return by_name[_folded(value)]

    def _names_a_file(self, key: str, value: str | Path) -> bool:
        if key not in _FILE_ENDINGS:
            return False
        return (
            isinstance(value, Path) or value.lower().endswith(_FILE_ENDINGS[key]) or os.path.isfile(self.folder / value)
        )

    def _mistake(self, path: tuple[str, ...], problem: str) -> BadInput:
        return BadInput(": ".join(filter(None, (self.origin, ".".join(path), problem))))


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _alternatives(member)]
    return [annotation]


def _is_section(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def _folded(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _nearest(name: str, names: Iterable[str]) -> str:
    return difflib.get_close_matches(name[:100], list(names), n=1, cutoff=0)[0]
