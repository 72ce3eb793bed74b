"""Opens the endpoint that a user's options name. Each provider imports what it needs only when it is chosen."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import anyio

from llm_clients.access import Access, hosted_access, hosted_prices
from llm_clients.claude_models import DEFAULT_MODEL, claude_model
from llm_clients.endpoint import Endpoint
from llm_clients.errors import BadLlmInput, Cause
from llm_clients.ledger import Ledger
from llm_clients.limiter import RateLimiter
from llm_clients.options import LlmOptions, Prices
from llm_clients.types import EndpointInfo
from llm_clients.wire import Wire

SIMULATED_LABEL = "simulated (not a language model)"


@dataclass
class _Opening:
    options: LlmOptions
    rules: str | None
    ledger: Ledger
    stack: AsyncExitStack

    def endpoint(self, wire: Wire, info: EndpointInfo, prices: Prices | None) -> Endpoint:
        self.stack.push_async_callback(_close, wire)
        info = replace(info, concurrency=self.options.max_concurrency or info.concurrency)
        return Endpoint(wire, info, prices, self.ledger, RateLimiter(self.options.requests_per_s))

    def openai(self, access: Access, model: str, info: EndpointInfo, prices: Prices | None) -> Endpoint:
        from llm_clients.openai_wire import OpenAiWire

        return self.endpoint(OpenAiWire(access, self.options.model_copy(update={"model": model})), info, prices)

    def anthropic(self, access: Access, model: str, info: EndpointInfo, prices: Prices | None) -> Endpoint:
        from llm_clients.anthropic_batches import MessageBatches
        from llm_clients.anthropic_wire import AnthropicWire

        wire = AnthropicWire(access, self.options.model_copy(update={"model": model}))
        return replace(self.endpoint(wire, info, prices), run_batch=MessageBatches(wire).run)


async def _close(wire: Wire) -> None:
    with anyio.CancelScope(shield=True):
        await wire.aclose()


async def _anthropic(opening: _Opening) -> Endpoint:
    name = opening.options.model or DEFAULT_MODEL
    model, access = claude_model(name), hosted_access(opening.options)
    info = EndpointInfo(f"anthropic:{name}", True, model.budget_s, concurrency=512)
    return opening.anthropic(access, name, info, hosted_prices(opening.options, access, model.prices))


async def _openai(opening: _Opening) -> Endpoint:
    name, access = opening.options.model or "", hosted_access(opening.options)
    info = EndpointInfo(f"openai:{name}", True, budget_s=2.5, concurrency=512)
    return opening.openai(access, name, info, hosted_prices(opening.options, access, None))


async def _local(opening: _Opening) -> Endpoint:
    from llm_clients.local.launch import llama_server
    from llm_clients.local.models import DEFAULT_LOCAL_MODEL, model_file, short_name

    options = opening.options
    opening.options = options.model_copy(update={"temperature": options.temperature or 0.0})
    model = options.model or DEFAULT_LOCAL_MODEL
    access = await opening.stack.enter_async_context(llama_server(await model_file(model), options))
    info = EndpointInfo(f"local:{short_name(model)}", True, budget_s=4.0, concurrency=1)
    return replace(opening.openai(access, short_name(model), info, None), check_timeout_s=300.0)


async def _simulated(opening: _Opening) -> Endpoint:
    from llm_clients.simulated.launch import simulator

    if opening.rules is None:
        raise BadLlmInput(Cause.SETUP, "the simulated endpoint needs rules that write its answers")
    options = opening.options
    server = await opening.stack.enter_async_context(simulator(options.simulated, opening.rules))
    info = EndpointInfo(SIMULATED_LABEL, False, budget_s=2.0, concurrency=options.simulated.slots or 2048)
    if options.simulated.protocol == "anthropic":
        endpoint = opening.anthropic(Access(server.url), options.model or DEFAULT_MODEL, info, options.prices)
    else:
        endpoint = opening.openai(Access(f"{server.url}/v1"), options.model or "simulated", info, options.prices)
    return replace(endpoint, simulator=server)


_PROVIDERS: dict[str, Callable[[_Opening], Awaitable[Endpoint]]] = {
    "anthropic": _anthropic,
    "openai": _openai,
    "local": _local,
    "simulated": _simulated,
}


@asynccontextmanager
async def _open_here(options: LlmOptions, rules: str | None, ledger: Ledger) -> AsyncIterator[Endpoint]:
    async with AsyncExitStack() as stack:
        yield await _PROVIDERS[options.provider](_Opening(options, rules, ledger, stack))


Opener = Callable[[LlmOptions, str | None, Ledger], AbstractAsyncContextManager[Endpoint]]
# A process that shares its endpoints with others, as a sweep's worker does, sets its own.
OPENER: ContextVar[Opener] = ContextVar("opener", default=_open_here)


@asynccontextmanager
async def open_endpoint(
    options: LlmOptions, rules: str | None = None, ledger: Ledger | None = None
) -> AsyncIterator[Endpoint]:
    """`rules` is the "module:function" that answers for the simulated endpoint; `ledger` shares a spending cap."""
    if options.provider not in _PROVIDERS:
        raise BadLlmInput(Cause.SETUP, f"this needs a model, but llm.provider is {options.provider}")
    async with OPENER.get()(options, rules, ledger or Ledger(options.max_spend_usd)) as endpoint:
        yield endpoint
