"""Settings of the worlds."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Name = Annotated[str, Field(min_length=1, max_length=200)]
Blueprints = Annotated[
    tuple[Name, ...],
    Field(min_length=1, description="Patterns such as vehicle.audi.* that narrow the mix of ordinary cars."),
]
EgoRoles = Annotated[tuple[Name, ...], Field(description="Role names that mark an actor as a stack under test.")]
EGO_ROLES = ("hero", "ego_vehicle")


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class EmbeddedOptions(_Options):
    blueprints: Blueprints = ("*",)
    ego_roles: EgoRoles = EGO_ROLES
    gain_error: float = Field(
        default=0.05, ge=0, le=0.9, description="Each car's throttle, brake and steering are off by up to this share."
    )
    worst_case_gains: bool = Field(default=False, description="Make each gain off by exactly plus or minus gain_error.")
    lag_s: float = Field(default=0.1, ge=0, le=2, description="Time constant with which pedals and steering act.")


class CarlaOptions(_Options):
    blueprints: Blueprints = ("*",)
    ego_roles: EgoRoles = EGO_ROLES
    role_name: Name = Field(default="surreal", description="The role of our actors, by which left-overs are known.")
    timeout_s: float = Field(default=10, ge=0.1, le=3600, description="How long the server may take over one call.")
    load_timeout_s: float = Field(default=120, ge=0.1, le=3600, description="How long it may take to load a map.")
    scenery_contacts: bool = Field(
        default=False, description="Give each car a collision sensor, to learn of contacts with walls and poles."
    )


class ServerOptions(_Options):
    protocol: Literal["0.9.16", "0.9.15"] = Field(default="0.9.16", description="The version of the CARLA clients.")
    physics: EmbeddedOptions = Field(default=EmbeddedOptions(gain_error=0.15), description="How the cars respond.")
    seed: int = Field(default=0, ge=0, description="Seeds each car's gains.")
    start_lag_s: float = Field(
        default=2, ge=0, le=60, description="How long a new car stays in neutral, unless a gear is forced."
    )
    replay_last_frame: bool = Field(
        default=True, description="Send a new client the latest frame at once. CARLA makes it wait for the next."
    )
    large_map: bool = Field(default=False, description="Make actors far from the hero dormant, as on tiled maps.")
    free_running_hz: float = Field(default=60, ge=10, le=1000, description="Frames a second in asynchronous mode.")
