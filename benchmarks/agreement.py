"""Whether a reused answer is what the driver would have been told: `python -m benchmarks.agreement [--json FILE]`.

Real traffic supplies reused decisions. The local model then answers both full prompts of each: the one whose answer
was stored, and the driver's own.
"""

import random
import time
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

MODEL_TIME_S = 300


async def _reused_pairs(session: Session) -> list[tuple[Prompt, Prompt]]:
    """A recheck is a random reused decision, recorded with its own memory and figures."""
    records: list[Record] = []
    session.decision_hooks.append(records.append)
    await session.run()
    assert session.agents
    first: dict[tuple[str, str], Record] = {}
    pairs = []
    for record in (record for record in records if "request" in record):
        source = first.setdefault((record["persona"], record["words"]), record)
        if record["outcome"] == "recheck":
            pairs.append((session.agents.prompt_for(source), session.agents.prompt_for(record)))
    return random.Random(0).sample(pairs, len(pairs))


async def _answers(pairs: list[tuple[Prompt, Prompt]]) -> list[tuple[str, str]]:
    answers: list[tuple[str, str]] = []
    known: dict[str, str] = {}
    async with open_endpoint(LlmOptions(provider="local")) as endpoint:
        await endpoint.check(pairs[0][0])
        until_s = time.monotonic() + MODEL_TIME_S
        for stored, own in pairs:
            for prompt in (stored, own):
                if prompt.question not in known:
                    (reply,) = parse_replies((await endpoint.ask(prompt)).text, 1)
                    known[prompt.question] = NAMES[reply.action] if reply else "invalid"
            answers.append((known[stored.question], known[own.question]))
            if answers[-1][0] != answers[-1][1]:
                print(
                    f"    {' -> '.join(answers[-1])}: {own.question.partition('Scene: ')[2].splitlines()}", flush=True
                )
            if time.monotonic() > until_s:
                break
    return answers


def local() -> Iterator[Result]:
    """The default local model, full prompts, for five minutes. Each disagreement is printed as reused -> fresh."""
    settings = {"map": "Town05", "vehicles": 100, "walkers": 30, "clock": "lockstep", "duration_s": 180}
    answers = anyio.run(_answers, with_session(_reused_pairs, llm=simulated(latency_s=0, chunks=1), **settings))
    constant, count = Counter(fresh for _, fresh in answers).most_common(1)[0]
    yield Result("pairs", len(answers))
    yield Result("agreement", sum(reused == fresh for reused, fresh in answers) / len(answers), at_least=0.9)
    yield Result(f"the best constant answer, {constant}", count / len(answers))


if __name__ == "__main__":
    main(local)
