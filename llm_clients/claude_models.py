"""What differs between Claude models. List prices as of October 2026."""

import re
from dataclasses import dataclass, field
from typing import Any

from llm_clients.options import Prices

DEFAULT_MODEL = "claude-haiku-5-5"


@dataclass(frozen=True)
class ClaudeModel:
    prices: Prices | None = None
    least_thinking: dict[str, Any] = field(default_factory=dict)  # request fields
    thinking_tokens: int = 0  # added to a prompt's token cap, which thinking would otherwise use up
    smallest_cached_tokens: int = 512
    budget_s: float = 2.5


def _prices(input_usd: float, output_usd: float, cached_usd: float) -> Prices:
    return Prices(input_usd_per_mtok=input_usd, output_usd_per_mtok=output_usd, cached_usd_per_mtok=cached_usd)


_MODELS = {
    "claude-haiku-5-5": ClaudeModel(_prices(0.10, 0.50, 0.01), {"thinking": {"type": "disabled"}}),
    "claude-haiku-4-5": ClaudeModel(_prices(1, 5, 0.10), smallest_cached_tokens=4096),
    "claude-sonnet-5-5": ClaudeModel(_prices(2, 10, 0.20), {"thinking": {"type": "between_tools"}}, budget_s=4.0),
    "claude-opus-5-5": ClaudeModel(
        _prices(4, 20, 0.20), {"output_config": {"effort": "low"}}, thinking_tokens=2048, budget_s=5.0
    ),
}
_OTHER = ClaudeModel(thinking_tokens=2048, budget_s=4.0)


def claude_model(name: str) -> ClaudeModel:
    return _MODELS.get(re.sub(r"-\d{8}$", "", name), _OTHER)
