"""What a profile sweeps over."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from surreal_async.config import MAX_ACTORS

Mode: TypeAlias = Literal["raw", "tuned"]


class ProfileOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    vehicles: tuple[Annotated[int, Field(ge=1, le=MAX_ACTORS)], ...] = Field(
        default=(), description="Fleet sizes. Unset: three that suit the endpoint."
    )
    budgets_s: tuple[Annotated[float, Field(gt=0, le=120)], ...] = Field(
        default=(), description="Times from observation to action. Unset: that of the config."
    )
    modes: tuple[Mode, ...] = Field(
        default=("raw", "tuned"), min_length=1, description="One request for each decision, or the config as it is."
    )
    duration_s: float = Field(default=15.0, ge=1, le=3600, description="Measured time of each fleet.")
    warm_up_s: float | None = Field(
        default=None, ge=0, le=3600, description="Time left out before it. Unset: what suits the endpoint."
    )
    exam_scenes: int = Field(default=30, ge=0, le=1000, description="Most scenes in the driving exam.")
