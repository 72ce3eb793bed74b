"""Does each endpoint of a config answer a driver's prompt, sensibly and in time? It takes two requests of each."""

from collections.abc import Callable

from fleet.agents.prompts import Prompter
from fleet.agents.replies import NAMES, parse_replies
from fleet.agents.words import PACES, PHRASES, Topic
from fleet.personas import load_personas, words_of
from fleet.scene import Action, Pace
from llm_clients.endpoint import Endpoint
from llm_clients.errors import LlmError
from llm_clients.types import Prompt, Reply
from surreal_async.config import Config
from surreal_async.endpoints import open_endpoints
from surreal_async.errors import SurrealError, plain_errors
from surreal_async.opening import questions_per_s
from world.carla_backend.checks import Finding

_RED_LIGHT = f"Scene: {PHRASES[Topic.RED_LIGHT]} {PACES[Pace.NORMAL]}"


async def examine_endpoints(config: Config, tell: Callable[[Finding], None]) -> None:
    try:
        with plain_errors():
            async with open_endpoints(config) as endpoints:
                config = endpoints.resolve(config)
                words = words_of(load_personas(config.fleet))
                coach = endpoints.models and endpoints.models.coach
                for endpoint in endpoints.all:
                    await _examine(endpoint, Prompter(config.prompt, words), config, endpoint is not coach, tell)
    except SurrealError as error:
        tell(Finding("connection", False, str(error)))


async def _examine(
    endpoint: Endpoint, prompter: Prompter, config: Config, drives: bool, tell: Callable[[Finding], None]
) -> None:
    prompt = prompter.prompt([_RED_LIGHT])
    try:
        await endpoint.check(prompter.warm_up())
        reply = await endpoint.check(prompt)  # timed with a warm cache, as in a run
    except LlmError as error:
        tell(Finding("connection", False, str(error)))
        return
    tell(Finding("connection", True, f"{endpoint.info.label} answers"))
    tell(_judge_answer(reply))
    if drives and config.clock == "realtime":
        tell(_judge_speed(reply.trace.end_s or 0.0, config.decisions.budget_s or 0.0))
    if drives and endpoint.is_paid:
        tell(_tell_cost(endpoint, prompt, config))


def _judge_answer(reply: Reply) -> Finding:
    (said,) = parse_replies(reply.text, 1)
    if said is None:
        return Finding("answer", False, f"it names none of the seven actions: {reply.text[:200]!r}")
    detail = f'at a red light it chose {NAMES[said.action]}: "{said.explanation}"'
    return Finding("answer", said.action in (Action.STOP, Action.SPEED_DOWN), detail)


def _judge_speed(took_s: float, budget_s: float) -> Finding:
    detail = f"{took_s:.2f} s, where decisions.budget_s is {budget_s:g}"
    advice = "; raise that, or set clock=lockstep" * (took_s > budget_s)
    return Finding("speed", took_s <= budget_s, detail + advice)


def _tell_cost(endpoint: Endpoint, prompt: Prompt, config: Config) -> Finding:
    lasts_s = endpoint.cap_lasts_s(prompt, questions_per_s(config)) or 0.0
    detail = (
        f"about ${endpoint.cost_per_request_usd(prompt):.4f} a request, so llm.max_spend_usd of "
        f"${config.llm.max_spend_usd:g} lasts {config.vehicles} cars about {lasts_s:,.0f} s"
    )
    return Finding("cost", True, detail)
