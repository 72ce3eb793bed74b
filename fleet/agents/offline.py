"""The coach's review of a finished run, at leisure and, through Message Batches, at half price."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from fleet.agents.coach import Coach
from fleet.agents.coach_prompts import CoachPrompter
from fleet.agents.decision import Recollection
from fleet.agents.episodes import MOST_STEPS, Episodes
from fleet.agents.files import read_json
from fleet.agents.guidelines import Book
from fleet.agents.options import CoachOptions, PromptOptions
from fleet.agents.records import Record, observation_of
from fleet.agents.replies import Reply
from fleet.agents.words import wording
from fleet.errors import BadFleetInput, FleetError
from fleet.scene import Action
from llm_clients.endpoint import Endpoint
from llm_clients.errors import LlmError

LONGEST_WAIT_S = 25 * 3600.0  # a batch expires after a day


async def review_run(
    run_folder: Path, endpoint: Endpoint, options: CoachOptions, prompt: PromptOptions, batches: bool
) -> dict[str, Any]:
    """The content of a new guidelines.json. What the coach adds is on trial in the run that starts from it."""
    book = read_json(run_folder / "guidelines.json", Book)
    full = prompt.preset != "compact"
    prompter = CoachPrompter(options, prompt, compact=not full and endpoint.info.concurrency == 1)
    coach = Coach(options, prompter, book, personas_matter=full and prompt.persona)
    review = coach.open_review(max((one.after_round or 0 for one in book.rounds), default=0))
    requests = coach.batches(review, _episodes(run_folder), None)
    if not requests:
        raise BadFleetInput(f"{run_folder} holds no decision of a model to review")
    replies = await endpoint.ask_many([request.prompt for request in requests], LONGEST_WAIT_S, batch=batches)
    for request, reply in zip(requests, replies, strict=True):
        if isinstance(reply, LlmError):
            review.notes.append(str(reply))
        else:
            coach.read(review, request, reply.text)
    if not review.verdicts:
        raise FleetError(f"the coach gave no verdict: {review.notes[0]}")
    review.status = "reviewed"
    for guideline in coach.proposals(review, requests):
        review.add(guideline)
    coach.close_review(review)
    return book.model_dump(mode="json")


def _episodes(run_folder: Path) -> Episodes:
    episodes = Episodes()
    histories: dict[int, deque[Recollection]] = defaultdict(lambda: deque(maxlen=MOST_STEPS + 1))
    try:
        applied = (line for line in _lines(run_folder / "decisions.jsonl") if line["source"])
        events = (line for line in _lines(run_folder / "events.jsonl") if "actor_id" in line)
        for line in heapq.merge(applied, events, key=lambda line: line["tick"]):
            if "type" in line:
                for actor_id in (line["actor_id"], line.get("other_id", -1)):
                    episodes.happened(line["type"], line["t_s"], histories.get(actor_id, ()))
            else:
                histories[line["driver_id"]].append(_recollection(line))
                episodes.decided(histories[line["driver_id"]])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadFleetInput(f"{run_folder} is not a readable run folder: {error!r}") from None
    return episodes


def _lines(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        yield from (orjson.loads(line) for line in file if line.endswith(b"\n"))  # a killed run may end mid-line


def _recollection(record: Record) -> Recollection:
    observation = observation_of(record)
    reply = Reply(Action[record["action"].upper()], record["situation"], record["explanation"])
    return Recollection(observation, wording(observation.scene.bands, bool(observation.instruction)), reply)
