"""A suite: a run's config, with the stack under test, the briefs and the thresholds."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from surreal_async.config import Config

SHIPPED_SUITE = Path(__file__).with_name("suite.toml")

BriefKind: TypeAlias = Literal[
    "cut_in", "hard_brake", "tailgating", "failure_to_yield", "late_red", "careless_walker", "nearby"
]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class Stack(_Section):
    """With neither a command nor a policy, the stack is a client of `carla` that runs already, or else our baseline."""

    command: tuple[str, ...] | None = Field(
        default=None, min_length=1, description="Run with no shell. {host}, {port}, {seed} and {python} are filled in."
    )
    policy: Path | None = Field(default=None, description="A Python file that defines `policy(observation)`.")
    folder: Path | None = Field(default=None, description="Where the command runs. Unset: the suite's folder.")
    timeout_s: float = Field(
        default=180, gt=0, le=86_400, description="Wall time to wait for the ego, and then for each frame."
    )

    @field_validator("command", mode="before")
    @classmethod
    def _is_a_list(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError('no shell reads it, so write it as a list, as in ["python", "stack.py"]')
        return command


class Brief(_Section):
    kind: BriefKind = Field(description="Which driver is well placed for it, and what counts as its coming off.")
    name: str = Field(default="", max_length=100, description="For reports. Unset: the kind.")
    text: str = Field(default="", max_length=500, description="What the driver's model is told. Walkers have no model.")
    for_s: float = Field(default=10, gt=0, le=600, description="It is withdrawn after this long at the latest.")
    rest_s: float = Field(default=5, ge=0, le=86_400, description="Time before it is given again.")
    way_out: bool = Field(default=True, description="False takes away the driver's guard, or the walker's margin.")

    @property
    def title(self) -> str:
        return self.name or self.kind

    @field_validator("kind", mode="before")
    @classmethod
    def _as_it_is_spoken(cls, kind: Any) -> Any:
        return kind.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(kind, str) else kind

    @model_validator(mode="after")
    def _has_words(self) -> "Brief":
        if self.kind != "careless_walker" and not self.text.strip():
            raise ValueError("a brief for a driver needs a `text`")
        if self.kind == "careless_walker" and self.text:
            raise ValueError("a walker has no model to read a `text`, so leave it out")
        return self


class Thresholds(_Section):
    """Over all seeds together. "none" switches one off."""

    max_at_fault_contacts: int | None = Field(default=0, ge=0, description="Contacts that are the ego's fault.")
    max_avoidable_contacts: int | None = Field(default=0, ge=0, description="Contacts that braking would have avoided.")
    max_contacts: int | None = Field(default=None, ge=0, description="All of the ego's contacts.")
    max_avoidable_critical_per_km: float | None = Field(
        default=None, ge=0, description="Avoidable contacts and near misses."
    )
    min_ttc_s: float | None = Field(default=None, ge=0, le=1.5, description="The least time to collision.")
    min_ego_km: float | None = Field(default=0.05, ge=0, description="So that a stack cannot pass by standing still.")
    min_briefs_came_off: int | None = Field(default=1, ge=0, description="So that it cannot pass unprovoked.")


class Suite(Config):
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] | None = Field(
        default=None, min_length=1, max_length=10_000, description="One episode for each. Unset: just `seed`."
    )
    stack: Stack = Stack()
    briefs: tuple[Brief, ...] | None = Field(default=None, max_length=100, description="Unset: the shipped ones.")
    thresholds: Thresholds = Thresholds()

    @field_validator("follow")
    @classmethod
    def _leaves_the_map_alone(cls, follow: bool, info: ValidationInfo) -> bool:
        if follow and info.data.get("map") and info.data.get("carla"):
            raise ValueError("a follower drives on the map that the clock's owner loads, so leave `map` unset")
        return follow

    @model_validator(mode="after")
    def _fits_together(self) -> "Suite":
        titles, seeds = [brief.title for brief in self.briefs or ()], self.seeds or ()
        mistakes = {
            "stack: give a command or a policy, not both": self.stack.command and self.stack.policy,
            "stack.policy: it drives in the embedded world, so leave `carla` unset": self.stack.policy and self.carla,
            "follow: it needs a stack.command or --carla": self.follow and not self.on_a_server,
            "clock: a stack that owns the clock will not wait in lockstep": self.follow and self.clock == "lockstep",
            "briefs: two have the same name; give each its own `name`": len(set(titles)) < len(titles),
            "seeds: one is listed twice": len(set(seeds)) < len(seeds),
        }
        if mistake := next((words for words, made in mistakes.items() if made), None):
            raise ValueError(mistake)
        return self

    @property
    def on_a_server(self) -> bool:
        return bool(self.carla or self.stack.command)

    def describe_stack(self) -> str:
        """A command's arguments are left out, since they may hold a secret."""
        if self.stack.command:
            return "the suite's command"
        if self.stack.policy:
            return f"the policy in {self.stack.policy.name}"
        return f"the client that drives the ego on {self.carla}" if self.carla else "the built-in baseline policy"

    def config_for(self, seed: int, out: Path | None) -> Config:
        """One episode's config. What the suite leaves unset gets the default that suits a stress test."""
        given, fleet = self.model_fields_set, self.fleet
        if "ego_dense_m" not in fleet.model_fields_set:
            fleet = fleet.model_copy(update={"ego_dense_m": max(150.0, 3 * fleet.ego_clear_m)})
        defaults = {"rounds": 1, "measure_humanness": False, "clock": "realtime" if self.on_a_server else "lockstep"}
        values = {name: getattr(self, name) for name in Config.model_fields}
        values |= {name: value for name, value in defaults.items() if name not in given}
        values |= {"seed": seed, "out": out, "fleet": fleet, "wait_for_ego": self.on_a_server}
        return Config.model_construct(**values)
