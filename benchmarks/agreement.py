"""Whether a reused answer is what the driver would have been told: `python -m benchmarks.agreement [--json FILE]`.

Real traffic supplies reused decisions. The local model then answers both full prompts of each: the one whose answer
was stored, and the driver's own.
"""

import random
from collections import Counter
from collections.abc import Iterator

import anyio

from benchmarks.harness import Result, main, simulated, with_session
from fleet.agents.records import Record
from fleet.agents.replies import NAMES, parse_replies
from llm_clients.options import LlmOptions
from llm_clients.providers import open_endpoint
from llm_clients.types import Prompt
from surreal_async.session import Session

PAIRS = 50  # two prompts each, at several seconds a prompt on one core


async def _reused_pairs(session: Session) -> list[tuple[Prompt, Prompt]]:
    """A recheck is a random reused decision, recorded with its own memory and figures."""
    records: list[Record] = []
    session.decision_hooks.append(records.append)
    await session.run()
    assert session.agents
    stored: dict[tuple[str, str], Record] = {}  # each answer replaces the last for its scene
    pairs = []
    for record in (record for record in records if "request" in record):
        key = record["persona"], record["words"]
        if record["outcome"] == "recheck":
            pairs.append((stored[key], record))
        stored[key] = record
    prompt_for = session.agents.prompt_for
    return [(prompt_for(source), prompt_for(own)) for source, own in random.Random(0).sample(pairs, PAIRS)]


async def _answers(pairs: list[tuple[Prompt, Prompt]]) -> list[tuple[str, str]]:
    answers = []
    async with open_endpoint(LlmOptions(provider="local", threads=1)) as endpoint:

        async def action(prompt: Prompt) -> str:
            (reply,) = parse_replies((await endpoint.ask(prompt, timeout_s=600)).text, 1)
            return NAMES[reply.action] if reply else "invalid"

        for stored, own in pairs:
            answers.append((await action(stored), await action(own)))
            print(f"    {' -> '.join(answers[-1])}: {own.question.partition('Scene: ')[2].splitlines()[0]}", flush=True)
    return answers


def local() -> Iterator[Result]:
    """The default local model, full prompts. Each pair is printed as reused -> fresh."""
    settings = {"map": "Town05", "vehicles": 100, "walkers": 30, "clock": "lockstep", "duration_s": 180}
    answers = anyio.run(_answers, with_session(_reused_pairs, llm=simulated(latency_s=0, chunks=1), **settings))
    constant, count = Counter(fresh for _, fresh in answers).most_common(1)[0]
    yield Result("pairs", len(answers))
    yield Result("agreement", sum(reused == fresh for reused, fresh in answers) / len(answers), at_least=0.9)
    yield Result(f"the best constant answer, {constant}", count / len(answers))
    yield Result("pairs in which only one answer is stop", sum((a == "stop") != (b == "stop") for a, b in answers))


if __name__ == "__main__":
    main(local)
