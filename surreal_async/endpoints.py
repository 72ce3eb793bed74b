"""Opens the model endpoints that a config names."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from llm_clients.options import LlmOptions
from surreal_async.config import Config

if TYPE_CHECKING:
    from fleet.agents.front import Models
    from llm_clients.endpoint import Endpoint
    from llm_clients.ledger import Ledger

RULES = "fleet.agents.rules:answer"  # what the simulated endpoint drives by


@dataclass(frozen=True)
class Endpoints:
    """With no model, `models` is None."""

    description: dict[str, Any]  # the `llm` entry of run.json and summary.json
    models: "Models | None" = None
    all: "list[Endpoint]" = field(default_factory=list)

    @property
    def answer(self) -> bool:
        """Whether drivers get answers: from a model, or in a replay from its record."""
        return self.description["provider"] != "none"

    def spending(self) -> dict[str, float]:
        if not self.all:
            return {}
        ledger = self.all[0].ledger
        tokens = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
        totals = ("cost_usd", "requests", "estimated_requests")
        return {name: getattr(ledger.usage, name) for name in tokens} | {name: getattr(ledger, name) for name in totals}

    def cap(self) -> dict[str, float]:
        """Entries for summary.json, if anything is billed."""
        if not any(endpoint.is_paid for endpoint in self.all):
            return {}
        ledger = self.all[0].ledger
        return {"cap_usd": ledger.cap_usd, "cap_left_usd": round(ledger.cap_usd - ledger.cost_usd, 6)}

    def resolve(self, config: Config) -> Config:
        """Fill in the settings whose defaults depend on the provider."""
        if self.models is None:
            return config
        budget_s = config.decisions.budget_s or self.all[0].info.budget_s
        preset = config.prompt.preset or default_preset(config.llm)
        decisions = config.decisions.model_copy(update={"budget_s": budget_s})
        return config.model_copy(
            update={"decisions": decisions, "prompt": config.prompt.model_copy(update={"preset": preset})}
        )


def default_preset(llm: LlmOptions) -> str:
    return "compact" if llm.provider == "local" else "full"


@asynccontextmanager
async def open_endpoints(config: Config, ledger: "Ledger | None" = None) -> AsyncIterator[Endpoints]:
    """Pass a `ledger` to share a spending cap with endpoints that were opened before."""
    if config.llm.provider == "none":
        yield Endpoints({"provider": "none", "label": "none: rule-based drivers", "is_language_model": False})
        return
    from fleet.agents.front import Models
    from llm_clients.providers import open_endpoint

    opened: list[Endpoint] = []
    async with AsyncExitStack() as stack:

        async def start(options: LlmOptions) -> "Endpoint":
            shared = opened[0].ledger if opened else ledger
            opened.append(await stack.enter_async_context(open_endpoint(options, rules=RULES, ledger=shared)))
            return opened[-1]

        others = config.models
        models = Models(
            driver=await start(config.llm),
            coach=await start(others.coach) if others.coach else None,
            by_persona={persona: await start(options) for persona, options in others.by_persona.items()},
            near_ego=await start(others.near_ego) if others.near_ego else None,
        )
        description = {
            "provider": config.llm.provider,
            "label": "; ".join(dict.fromkeys(endpoint.info.label for endpoint in opened)),
            "is_language_model": all(endpoint.info.is_language_model for endpoint in opened),
        }
        yield Endpoints(description, models, opened)
