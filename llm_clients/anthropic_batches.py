"""Anthropic's Message Batches: half the price, for work that can wait."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

import anyio
import orjson

from llm_clients.anthropic_wire import TRANSPORT_ERRORS, AnthropicWire, root_cause
from llm_clients.endpoint import Endpoint
from llm_clients.errors import BadLlmInput, Cause, LlmError
from llm_clients.ledger import cost_usd
from llm_clients.rejections import Rejection, error_in_reply
from llm_clients.replies import WRONG_SHAPE
from llm_clients.types import Prompt, Reply, Trace
from llm_clients.wire import Exchange

T = TypeVar("T")

DISCOUNT = 0.5
MOST_REQUESTS = 100_000
MOST_BYTES = 250_000_000
CALL_TIMEOUT_S = 300.0
LONGEST_POLL_S = 30.0
CANCEL_TIMEOUT_S = 5.0
WIND_DOWN_S = 60.0


async def _call(call: Awaitable[T]) -> T:
    try:
        with anyio.fail_after(CALL_TIMEOUT_S):
            return await call
    except TRANSPORT_ERRORS as error:
        cause = root_cause(error)
        raise (cause if isinstance(cause, LlmError) else LlmError(Cause.CONNECTION, type(cause).__name__)) from None


async def _poll(call: Callable[[], Awaitable[T]], is_done: Callable[[T], bool]) -> T:
    """The batch is paid for, so a passing fault must not lose it."""
    pause_s = 0.1
    while True:
        try:
            if is_done(value := await _call(call())):
                return value
        except LlmError as error:
            if not error.transient:
                raise
        await asyncio.sleep(pause_s)
        pause_s = min(1.5 * pause_s, LONGEST_POLL_S)


class MessageBatches:
    def __init__(self, wire: AnthropicWire) -> None:
        self._wire = wire

    async def run(self, endpoint: Endpoint, prompts: Sequence[Prompt], timeout_s: float) -> list[Reply | LlmError]:
        """After `timeout_s` the batch is cancelled, and the replies that were finished by then are kept."""
        if not prompts:
            return []
        exchanges = [Exchange(self._wire, prompt, Trace(endpoint.clock()), endpoint.clock) for prompt in prompts]
        if len(prompts) > MOST_REQUESTS or sum(len(exchange.body) for exchange in exchanges) > MOST_BYTES:
            raise BadLlmInput(
                Cause.TOO_LONG, f"a batch holds at most {MOST_REQUESTS} requests and {MOST_BYTES:,} bytes"
            )
        most_usd = DISCOUNT * sum(cost_usd(exchange.most_usage(), endpoint.prices) for exchange in exchanges)
        try:
            await endpoint.ledger.reserve(most_usd)
        except LlmError as error:
            return [error] * len(prompts)
        billed = [True] * len(prompts)  # until we know better
        try:
            results = await self._results(await self._submit(prompts, billed), timeout_s)
            billed = [results.get(str(number), {}).get("type") in ("succeeded", None) for number in range(len(prompts))]
            return [_outcome(endpoint, exchange, results.get(str(number))) for number, exchange in enumerate(exchanges)]
        except LlmError as error:
            return [endpoint.explain(error)] * len(prompts)
        finally:
            for exchange, is_billed in zip(exchanges, billed, strict=True):
                _account(endpoint, exchange, is_billed)
            endpoint.ledger.release(most_usd)

    async def _submit(self, prompts: Sequence[Prompt], billed: list[bool]) -> str:
        """Never retried, as a batch whose receipt was lost would be paid for twice."""
        requests: list[Any] = []
        for number, prompt in enumerate(prompts):
            params = self._wire.request(prompt, prompt.question)
            del params["stream"]
            requests.append({"custom_id": str(number), "params": params})
        try:
            batch = await _call(self._wire.client.messages.batches.create(requests=requests))
        except Rejection:
            billed[:] = [False] * len(billed)
            raise
        if not isinstance(getattr(batch, "id", None), str):
            raise LlmError(Cause.MALFORMED, "the reply does not describe a batch")
        return batch.id

    async def _results(self, batch_id: str, timeout_s: float) -> dict[str, Any]:
        batches, ended = self._wire.client.messages.batches, False

        async def wait_for_end(limit_s: float) -> bool:
            with anyio.move_on_after(limit_s) as waiting:
                await _poll(lambda: batches.retrieve(batch_id), lambda batch: batch.processing_status == "ended")
            return not waiting.cancelled_caught

        try:
            ended = await wait_for_end(timeout_s)
        finally:
            if not ended:
                with anyio.move_on_after(CANCEL_TIMEOUT_S, shield=True), suppress(LlmError):
                    await _call(batches.cancel(batch_id))
        if ended or await wait_for_end(WIND_DOWN_S):
            # Not the batch's own `results_url`, which could take the key to another host.
            path = f"/v1/messages/batches/{quote(batch_id, safe='')}/results"
            with anyio.move_on_after(CALL_TIMEOUT_S):
                return _by_custom_id(await _poll(lambda: self._wire.client.get(path, cast_to=bytes), lambda _: True))
        raise LlmError(Cause.TIMEOUT, f"batch {batch_id} gave no results in time; the provider keeps any for 29 days")


def _by_custom_id(lines: bytes) -> dict[str, Any]:
    try:
        return {entry["custom_id"]: dict(entry["result"]) for entry in map(orjson.loads, lines.splitlines())}
    except WRONG_SHAPE:
        raise LlmError(Cause.MALFORMED, "the batch's results are not in this provider's protocol") from None


def _outcome(endpoint: Endpoint, exchange: Exchange, result: Any) -> Reply | LlmError:
    try:
        match result:
            case {"type": "succeeded", "message": message}:
                exchange.begin({"content-type": "application/json"})
                exchange.reader.feed(orjson.dumps(message))
                return Reply(exchange.reader.finish(), exchange.trace)
            case {"type": "errored", "error": {"error": error}}:
                raise error_in_reply(error)
            case {"type": "canceled" | "expired"}:
                raise LlmError(Cause.TIMEOUT, "the batch ran out of time before this request")
        raise LlmError(Cause.MALFORMED, "the batch has no result for this request")
    except LlmError as error:
        return endpoint.explain(error)


def _account(endpoint: Endpoint, exchange: Exchange, is_billed: bool) -> None:
    trace = exchange.trace
    trace.end_s = endpoint.clock() - trace.started_s
    if is_billed:
        exchange.count_usage()
        trace.cost_usd = DISCOUNT * cost_usd(trace.usage, endpoint.prices)
    endpoint.ledger.charge(trace)
