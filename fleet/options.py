"""The `fleet` section of a config."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from fleet.files import with_plain_keys


class FleetOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    guard: bool = Field(True, description="Override an action at the last moment that avoids a crash or a red light.")
    personas: dict[str, Annotated[float, Field(ge=0, le=1e9)]] = Field(
        {"expert": 0.4, "novice": 0.2, "cautious": 0.2, "aggressive": 0.2},
        description='The weight of each persona in the fleet, as a table or as "expert:3,novice:1".',
    )
    persona_file: Path | None = Field(None, description="A TOML file of your own personas.")
    traits: dict[str, float] = Field({}, description="Traits to set for every driver, whatever its persona.")
    careless_walker_share: float = Field(0.1, ge=0, le=1, description="Walkers who take small gaps and ignore lights.")
    relocate_after_s: float = Field(170.0, ge=0, description="Move a car that is stuck this long. 0 never does.")
    ego_clear_m: float = Field(50.0, ge=0, description="No car appears, vanishes or is moved this near an ego.")
    ego_dense_m: float = Field(
        0.0, ge=0, description="Bring cars further than this from the ego back near it. 0 is off."
    )

    @field_validator("personas", mode="before")
    @classmethod
    def _read_mix(cls, mix: Any) -> Any:
        if isinstance(mix, str):
            mix = [part for part in mix.split(",") if part.strip()]
        if not isinstance(mix, list | tuple):
            return mix
        parts = [str(part).partition(":") for part in mix]
        weights = {name.strip(): weight.strip().removesuffix("%") or 1 for name, _, weight in parts}
        if len(weights) < len(parts):
            raise ValueError("names a persona twice")
        return weights

    @field_validator("personas")
    @classmethod
    def _require_someone(cls, mix: dict[str, float]) -> dict[str, float]:
        if not any(mix.values()):
            raise ValueError("give at least one persona a weight above 0")
        return with_plain_keys(mix)
