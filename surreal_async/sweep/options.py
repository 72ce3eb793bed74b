"""A sweep's config: a run's, and a `sweep` section."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from surreal_async.config import host_and_port
from surreal_async.stress.options import Suite


class SweepOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field(
        default=(), description="Each setting runs once with each seed. Unset: `seed` alone."
    )
    grid: dict[str, Any] = Field(default={}, description="A list of values for each key. All combinations run.")
    arms: dict[str, dict[str, Any]] = Field(default={}, description="Named sets of keys. Each runs the whole grid.")
    workers: int | None = Field(
        default=None, ge=1, le=1024, description="Runs at once. Unset: one for each CPU, or for each CARLA server."
    )
    ray: str | None = Field(
        default=None, min_length=1, description="A Ray cluster to run on: HOST:PORT or `auto`. Unset: this machine."
    )
    carla_servers: tuple[str, ...] = Field(default=(), description="HOST:PORT of each server. A worker takes one.")
    stress: bool = Field(default=False, description="Each run is an episode of the stress suite in this file.")
    skip_rounds: int = Field(default=0, ge=0, description="First rounds to leave out of the figures.")
    share_answers: bool = Field(
        default=False, description="In lockstep, put a wholly identical prompt to the model once in the whole sweep."
    )
    references: dict[str, dict[str, float]] = Field(
        default={}, description="For each arm, figures from elsewhere to show beside ours."
    )
    reference_name: str = Field(default="reference", description="Whose figures those are.")

    @field_validator("carla_servers")
    @classmethod
    def _are_addresses(cls, servers: tuple[str, ...]) -> tuple[str, ...]:
        return tuple("{}:{}".format(*host_and_port(server)) for server in servers)

    @field_validator("seeds", "carla_servers")
    @classmethod
    def _all_differ(cls, values: tuple[object, ...]) -> tuple[object, ...]:
        if len(set(values)) < len(values):
            raise ValueError("lists the same one twice")
        return values


class SweepConfig(Suite):
    """The keys of a stress suite count only with `sweep.stress`."""

    sweep: SweepOptions = SweepOptions()
