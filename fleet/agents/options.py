"""The `decisions`, `prompt` and `coach` sections of a config."""

from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

Preset: TypeAlias = Literal["full", "compact"]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DecisionOptions(_Section):
    interval_s: float = Field(3.0, ge=0.05, le=60, description="A driver is due at least this often.")
    budget_s: float | None = Field(
        None, gt=0, le=120, description="Time from observation to action. Unset: what suits the provider."
    )
    lookahead_s: float = Field(
        0.0, ge=0, le=5, description="Describe each scene as it will be this much later, when its answer arrives."
    )
    personas: tuple[str, ...] = Field(
        (), description="The model drives only cars of these personas, and rules drive the rest. Empty: all."
    )
    reuse: Literal["never", "when_busy", "always"] = Field(
        "when_busy", description="When an answer to the same question may stand in for a new request."
    )
    reuse_key: Literal["scene", "prompt"] = Field(
        "scene", description="What 'the same' means: all but memory and exact figures, or the whole prompt."
    )
    recheck_share: float = Field(
        0.02, ge=0, le=1, description="Share of reused answers that are asked again to measure agreement."
    )
    store: Path | None = Field(None, description="A file that keeps reusable answers between runs.")
    drivers_per_request: int = Field(1, ge=1, le=32, description="Most questions in one request.")
    act_early: bool = Field(True, description="Apply an action as soon as it has streamed in (real time only).")
    raw: bool = Field(False, description="One request for each decision: none reused, joined or shed. For profiling.")
    starts_per_tick: int = Field(40, ge=1, le=1000, description="Most requests started on one tick.")
    near_ego_m: float = Field(60.0, ge=0, le=10_000, description="Drivers this near the ego get the model first.")
    lockstep_latency_s: float = Field(
        0.5, ge=0, le=120, description="In lockstep, an answer applies this long after its question."
    )
    timeout_s: float = Field(
        30.0, gt=0, le=3600, description="Wall time after which a request is given up and counts as late."
    )


class PromptOptions(_Section):
    preset: Preset | None = Field(None, description="Unset: `compact` for the local model, else `full`.")
    safety_criteria: bool = Field(True, description="Include the safety criteria.")
    examples: bool = Field(True, description="Include the example questions and answers.")
    guidelines: bool = Field(True, description="Include the coach's guidelines.")
    persona: bool = Field(True, description="Include the driver's persona (`full` only).")
    memory: int | None = Field(
        None, ge=0, le=16, description="Latest decisions to include. Unset: 4 in `full`, 0 in `compact`."
    )
    action_first: bool = Field(False, description="Ask for the action before the explanation: sooner, less apt.")
    folder: Path | None = Field(None, description="Files here replace the packaged prompt files of the same name.")


class CoachOptions(_Section):
    enabled: bool = Field(True, description="Review the fleet's driving after each round.")
    guidelines_file: Path | None = Field(None, description="Start from these guidelines: a run's, or your own.")
    pairs_file: Path | None = Field(None, description="More expert and novice examples for the coach (TOML).")
    timeout_s: float = Field(45.0, gt=0, le=86_400, description="Wall time after which a review is cut short.")
    token_budget: int | None = Field(
        None, ge=100, le=1_000_000, description="Tokens of logs in one review. Unset: 8000, or 150 with `compact`."
    )
    cases_per_request: int = Field(6, ge=1, le=50, description="Groups of similar episodes in one request.")
    concurrency: int = Field(4, ge=1, le=64, description="Requests of one review that are open at once.")
    max_guidelines: int = Field(8, ge=1, le=50, description="Longest that the list of guidelines may grow.")
    trial_share: float = Field(0.5, gt=0, lt=1, description="Share of the fleet that tries new guidelines.")
