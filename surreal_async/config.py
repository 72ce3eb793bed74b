"""A run's whole configuration, composed of each package's options."""

import copy
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from fleet.agents.options import CoachOptions, DecisionOptions, PromptOptions
from fleet.files import with_plain_keys
from fleet.options import FleetOptions
from llm_clients.options import LlmOptions
from surreal_async.errors import BadInput
from surreal_async.settings import Settings
from world.options import CarlaOptions, EmbeddedOptions

AnyConfig = TypeVar("AnyConfig", bound="Config")

MAX_ACTORS = 20_000
DEFAULT_WALKERS = 8

# What still applies when a flag names another provider than the file does. A key, for one, does not.
_FOR_ANY_PROVIDER = ("requests_per_s", "max_spend_usd", "at_spend_cap", "simulated")


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class OtherModels(_Section):
    """Endpoints for some of the work. They share `llm.max_spend_usd`."""

    coach: LlmOptions | None = Field(default=None, description="Reviews the rounds.")
    near_ego: LlmOptions | None = Field(default=None, description="Drives the cars near the ego.")
    by_persona: dict[str, LlmOptions] = Field(default={}, description="Drives the cars of one persona.")

    def all(self) -> list[LlmOptions]:
        return [options for options in (self.coach, self.near_ego, *self.by_persona.values()) if options]

    @field_validator("by_persona")
    @classmethod
    def _in_any_case(cls, by_persona: dict[str, LlmOptions]) -> dict[str, LlmOptions]:
        return with_plain_keys(by_persona)

    @field_validator("coach", "near_ego", "by_persona")
    @classmethod
    def _can_answer(cls, value: LlmOptions | dict[str, LlmOptions] | None) -> object:
        each = value.values() if isinstance(value, dict) else [value]
        if any(options and options.provider == "none" for options in each):
            raise ValueError("the provider cannot be none here; leave the table out to use `llm`")
        return value


class Config(_Section):
    map: str | None = Field(
        default=None,
        min_length=1,
        description="`town`, `town:SIZE`, an OpenDRIVE file or a CARLA map. Unset: `town`, or the server's own map.",
    )
    vehicles: int = Field(default=30, ge=0, le=MAX_ACTORS, description="Cars to spawn and keep on the road.")
    walkers: int | None = Field(
        default=None, ge=0, le=MAX_ACTORS, description="Pedestrians. Unset: a few, if the map has pavements."
    )
    duration_s: float = Field(default=60.0, gt=0, le=1e7, description="Simulated time of each round.")
    rounds: int = Field(default=2, ge=0, le=1_000_000, description="Rounds to run; 0 goes on until stopped.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seeds the cars, their spots, personas and routes.")
    clock: Literal["realtime", "lockstep"] = Field(
        default="realtime", description="Keep to the wall clock, or go as fast as the machine and model allow."
    )
    step_s: float = Field(default=0.05, ge=0.005, le=0.1, description="Simulated time of one tick.")
    carla: str | None = Field(default=None, description="HOST:PORT of a CARLA server. Unset: the embedded world.")
    follow: bool = Field(default=False, description="Another CARLA client owns the clock and the settings.")
    wait_for_ego: bool = Field(default=False, description="Spawn nothing until the server has an ego.")
    draw_actions: bool = Field(default=False, description="Write each driver's action above its car on the server.")
    out: Path | None = Field(default=None, description="The run folder. Unset: a new one under runs/.")
    measure_humanness: bool = Field(default=True, description="After the run, compare its driving with humans'.")

    fleet: FleetOptions = FleetOptions.model_validate({})
    llm: LlmOptions = LlmOptions.model_validate({})
    models: OtherModels = OtherModels()
    decisions: DecisionOptions = DecisionOptions.model_validate({})
    prompt: PromptOptions = PromptOptions.model_validate({})
    coach: CoachOptions = CoachOptions.model_validate({})
    embedded: EmbeddedOptions = EmbeddedOptions()
    carla_client: CarlaOptions = CarlaOptions()

    @field_validator("carla")
    @classmethod
    def _is_an_address(cls, address: str | None) -> str | None:
        return None if address is None else "{}:{}".format(*host_and_port(address))

    @field_validator("follow")
    @classmethod
    def _leaves_the_map_alone(cls, follow: bool, info: ValidationInfo) -> bool:
        if follow and info.data.get("map"):
            raise ValueError("a follower drives on the map that the clock's owner loads, so leave `map` unset")
        return follow


def host_and_port(address: str) -> tuple[str, int]:
    host, colon, port = address.strip().partition(":")
    port = port if colon else "2000"
    if not host or host.isdigit() or not (port.isdecimal() and len(port) < 6 and 0 < int(port) < 65535):
        raise BadInput("the server's address should be HOST:PORT, as in 127.0.0.1:2000")
    return host, int(port)


def load_config(file: str | PathLike[str] | None = None, /, **settings: Any) -> Config:
    """Read a TOML file, if any, and apply settings on top: `vehicles=40, llm="anthropic", fleet={"guard": False}`."""
    return compose(file, [(key, value, "") for key, value in flatten(settings)])


def compose(
    file: str | PathLike[str] | None, flags: Iterable[tuple[str, Any, str]] = (), assignments: Iterable[str] = ()
) -> Config:
    return gather(Config, file, flags, assignments).validate()


def gather(
    model: type[AnyConfig],
    file: str | PathLike[str] | None,
    flags: Iterable[tuple[str, Any, str]],
    assignments: Iterable[str],
) -> Settings[AnyConfig]:
    """The file, then flags as (dotted key, value, origin), then each `--set`. A flag of None was not given."""
    settings = Settings(model)
    if file is not None:
        settings.read(Path(file))
    in_file = copy.deepcopy(settings.values.get("llm", {}))
    for key, value, origin in flags:
        if key == "llm" and isinstance(value, str):
            provider, _, name = value.partition(":")
            settings.set("llm.provider", provider, origin)
            if name:
                settings.set("llm.model", name, origin)
        elif value is not None:
            settings.set(key, value, origin)
    for assignment in assignments:
        settings.assign(assignment)
    _drop_other_providers_keys(settings, in_file)
    _check_prices_suit_the_model(settings, in_file, settings.origins.keys())
    if settings.validate().follow and "duration_s" not in settings.values:
        settings.values.setdefault("rounds", 0)
    return settings


def vary(settings: Settings[AnyConfig], changes: Iterable[tuple[str, Any, str]], folder: Path) -> AnyConfig:
    """The config with (dotted key, value, origin) on top. Paths among them are relative to `folder`."""
    varied = Settings(settings.model, copy.deepcopy(settings.values), dict(settings.origins))
    changes, llm = list(changes), varied.values.get("llm", {})
    if any(key == "llm.provider" and str(value).lower() != llm.get("provider", "local") for key, value, _ in changes):
        varied.values["llm"] = {key: llm[key] for key in _FOR_ANY_PROVIDER if key in llm}
    for change in changes:
        varied.set(*change, folder)
    _check_prices_suit_the_model(varied, settings.values.get("llm", {}), [key.lower() for key, _, _ in changes])
    return varied.validate()


def flatten(settings: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Sections' keys one by one, so that they add to the file's section and do not replace it."""
    return [
        pair
        for key, value in settings.items()
        for pair in ([(f"{key}.{n}", v) for n, v in value.items()] if isinstance(value, Mapping) else [(key, value)])
    ]


def _drop_other_providers_keys(settings: Settings[AnyConfig], in_file: Mapping[str, Any]) -> None:
    llm = settings.values.get("llm")
    if "provider" in in_file and isinstance(llm, dict) and llm.get("provider") != in_file["provider"]:
        for key in in_file.keys() - _FOR_ANY_PROVIDER:
            if settings.origin_of(f"llm.{key}") == settings.origins[""]:
                del llm[key]


def _check_prices_suit_the_model(
    settings: Settings[AnyConfig], before: Mapping[str, Any], changed: Iterable[str]
) -> None:
    """A cheap model's prices would let a dear one spend many times the cap."""
    llm = settings.validate().llm
    priced_anew = any(key == "llm" or key.startswith("llm.prices") for key in changed)
    is_billed = llm.provider != "simulated" and llm.prices and any(llm.prices.model_dump().values())
    if is_billed and "prices" in before and before.get("model", llm.model) != llm.model and not priced_anew:
        raise BadInput(f"llm.prices are those of {before['model']}; set them for {llm.model} too, or to none")
