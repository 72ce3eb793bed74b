"""Personas: words for the model, and a spread of bodies for the controller."""

import difflib
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fleet.errors import BadFleetInput
from fleet.files import parse_toml, plain_name, with_plain_keys
from fleet.options import FleetOptions
from fleet.traits import TRAITS

BUILT_IN = Path(__file__).with_name("personas.toml")
MAX_PERSONAS = 255
MAX_WORDS_CHARS = 5_000  # they are sent, and billed, with each request
_WIDEST_DRAW_SD = 2.5
_WIDEST_SD_IN_MEANS = 1e6  # or a mean of nearly 0 would overflow


@dataclass(frozen=True)
class Persona:
    words: str
    traits: Mapping[str, tuple[float, float]]  # mean and standard deviation

    def draw(self, rng: np.random.Generator) -> tuple[float, ...]:
        """One driver's traits, in the order of TRAITS."""
        scores = rng.standard_normal(len(TRAITS)).clip(-_WIDEST_DRAW_SD, _WIDEST_DRAW_SD)
        values = []
        for (name, trait), score in zip(TRAITS.items(), scores.tolist(), strict=True):
            mean, sd = self.traits.get(name, (0.0, 0.0))
            if mean > 0 and trait.low >= 0:  # log-normal, as human gaps and delays are
                spread = math.log1p(min(sd / mean, _WIDEST_SD_IN_MEANS) ** 2)
                value = mean * math.exp(score * math.sqrt(spread) - spread / 2)
            else:
                value = mean + sd * score
            values.append(min(max(value, trait.low), trait.high))
        return tuple(values)


def load_personas(options: FleetOptions) -> dict[str, Persona]:
    """The built-in personas and the user's, after checking the names and traits that the options use."""
    personas: dict[str, Persona] = {}
    for path in filter(None, (BUILT_IN, options.persona_file)):
        tables = parse_toml(path)
        try:
            for name, table in with_plain_keys(tables).items():
                personas[name] = _persona(name, table, personas)
        except ValueError as error:
            raise BadFleetInput(f"{path}: {error}") from None
    if len(personas) > MAX_PERSONAS:
        raise BadFleetInput(f"{options.persona_file}: more than {MAX_PERSONAS} personas")
    for name in options.personas:
        known_name(name, personas, "fleet.personas: unknown persona")
    for name, value in options.traits.items():
        checked_trait(name, value, "fleet.traits")
    return personas


def words_of(personas: Mapping[str, Persona]) -> dict[str, str]:
    return {name: persona.words for name, persona in personas.items()}


def known_name(name: str, choices: Collection[str], complaint: str) -> str:
    """The choice that `name` means, whatever its letter case."""
    if plain_name(name) in choices:
        return plain_name(name)
    nearest = difflib.get_close_matches(plain_name(name), choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    raise BadFleetInput(f"{complaint} {name!r}; {hint}")


def checked_trait(name: str, value: Any, where: str) -> str:
    trait = known_name(name, TRAITS, f"{where}: unknown trait")
    low, high = TRAITS[trait]
    if not isinstance(value, int | float) or not low <= value <= high:
        raise BadFleetInput(f"{where}: {trait} must be a number from {low:g} to {high:g}, not {value!r}")
    return trait


def _persona(name: str, table: Any, earlier: Mapping[str, Persona]) -> Persona:
    if not isinstance(table, dict):
        raise BadFleetInput(f"{name!r} must be a table such as [{name}], holding `words` and traits")
    if not name or {",", ":"} & set(name):
        raise BadFleetInput(f"{name!r} cannot name a persona: use text with no comma or colon")
    table = with_plain_keys(table)
    for key in table:
        known_name(key, ("words", "like", *TRAITS), f"{name}: unknown key")
    base = Persona("", {})
    if earlier:
        like = table.pop("like", name if name in earlier else "average")
        base = earlier[known_name(str(like), earlier, f"{name}.like: unknown persona")]
    words = table.pop("words", base.words)
    if not isinstance(words, str) or len(words) > MAX_WORDS_CHARS:
        raise BadFleetInput(f"{name}.words must be text of at most {MAX_WORDS_CHARS:,} characters")
    traits = dict(base.traits)
    for key, value in table.items():
        mean, sd = value if isinstance(value, list) and len(value) == 2 else (value, 0.0)
        trait = checked_trait(key, mean, name)
        widest = TRAITS[trait].high - TRAITS[trait].low
        if not isinstance(sd, int | float) or not 0 <= sd <= widest:
            raise BadFleetInput(f"{name}: the standard deviation of {trait} must be a number from 0 to {widest:g}")
        traits[trait] = (float(mean), float(sd))
    return Persona(" ".join(words.split()), traits)
