"""The decisions of a report's replay, driver by driver, with the exact prompts behind them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson

from fleet.agents.options import PromptOptions
from fleet.agents.prompts import Prompter
from fleet.agents.rebuild import PromptRebuilder
from fleet.agents.records import Record, is_errand, latency_ms
from fleet.errors import BadFleetInput
from fleet.options import FleetOptions
from fleet.personas import load_personas, words_of
from surreal_async.record.manifest import PERSONAS_FILE
from surreal_async.record.reader import Run, parse_lines
from surreal_async.views.cards import Card, Cards, prefix_text
from surreal_async.views.sampling import Sampling, Span
from world.compiled import Rows

_LEAD_S = 5.0  # an answer may have been in force for this long when a clip begins
_PROBED_LINES = 8  # a decision is written when it ends, so a few are far out of order


class Thoughts:
    def __init__(self, run: Run, sampling: Sampling) -> None:
        self.latencies: list[tuple[float, float]] = []  # when observed, and ms
        self.no_prompts = ""  # why not
        guidelines = run.guidelines
        self._cards, self._rebuilder = Cards(guidelines), self._open_rebuilder(run, guidelines)
        # Not a list of texts: each that orjson returns holds on to a buffer many times its size.
        self._by_driver: dict[int, bytearray] = defaultdict(bytearray)
        self._batches: dict[int, list[Record]] = defaultdict(list)
        self._holders: dict[str, int] = {}  # for each request, the driver whose card has its prompt
        self._prefixes: dict[tuple[str, int], tuple[int, str]] = {}
        for record in run.decisions() if sampling.whole else _decisions_in(run.folder, sampling.spans):
            self._add(record)

    def packed(self) -> tuple[dict[str, Any], Rows]:
        """Each driver's cards are a JSON text of their own, which the page parses when the car is selected."""
        texts = [b"[%b]" % bytes(cards[:-1]) for cards in self._by_driver.values()]
        ends = np.cumsum([0, *map(len, texts)]).tolist()
        facts = {
            "drivers": {str(driver): ends[place : place + 2] for place, driver in enumerate(self._by_driver)},
            "holders": self._holders,
            "prefixes": [text for _, text in self._prefixes.values()],
        }
        return facts, np.frombuffer(b"".join(texts), np.uint8)

    def _add(self, record: Record) -> None:
        # An errand is no decision of its driver's, but others may reuse its answer.
        card = {} if is_errand(record) else self._cards.card(record)
        if "request" in record:
            if card and (latency := latency_ms(record)) is not None:
                self.latencies.append((record["t_s"], latency))
            card |= self._prompt_for(record)
        if card:
            self._by_driver[record["driver_id"]] += orjson.dumps(card) + b","

    def _prompt_for(self, record: Record) -> Card:
        """The last record of a request holds its prompt."""
        request = record["request"]
        self._batches[request].append(record)
        if len(self._batches[request]) < record["batch"]:
            return {}
        batch = self._batches.pop(request)
        if not (self._rebuilder and self._cards.knows(record)):
            return {}
        prompt = self._rebuilder.prompt(*batch)
        if (key := (prompt.system, id(prompt.examples))) not in self._prefixes:
            self._prefixes[key] = len(self._prefixes), prefix_text(prompt)
        self._holders[str(request)] = record["driver_id"]
        return {"prompt": [request, self._prefixes[key][0], prompt.question]}

    def _open_rebuilder(self, run: Run, guidelines: dict[str, Any]) -> PromptRebuilder | None:
        made_by, copy = run.info["versions"]["surreal-async"], run.folder / PERSONAS_FILE
        if "replay_of" in run.info["llm"]:
            self.no_prompts = "The prompts are in the report of the run that this one repeats."
        elif made_by != version("surreal-async"):
            self.no_prompts = f"Only surreal-async {made_by}, which made this run, can rebuild its exact prompts."
        elif guidelines:
            try:
                personas = load_personas(FleetOptions.model_validate({"persona_file": copy} if copy.is_file() else {}))
                words = words_of(personas)
                options = PromptOptions(**run.info["config"]["prompt"])
                Prompter(options, words)  # reads the prompt folder, which may be gone
                return PromptRebuilder(options, words, guidelines)
            except BadFleetInput as error:
                self.no_prompts = f"The prompts cannot be rebuilt: {error}"
        return None


def _decisions_in(folder: Path, spans: Sequence[Span]) -> Iterator[Record]:
    """Reads only those stretches of the file."""
    path, done = folder / "decisions.jsonl", 0
    if not path.is_file():
        return
    with path.open("rb") as file:
        for from_s, to_s in spans:
            start, end = (max(_offset_of(path, file, t_s), done) for t_s in (from_s - _LEAD_S, to_s + 1))
            file.seek(start)
            yield from parse_lines(file.read(end - start).splitlines(keepends=True), path)
            done = end


def _offset_of(path: Path, file: BinaryIO, t_s: float) -> int:
    """Of the first line from about this time."""

    def next_line(offset: int) -> int:
        file.seek(offset)
        return offset and offset + len(file.readline())

    def time_after(offset: int) -> float:
        next_line(offset)
        return max((one["t_s"] for one in parse_lines(islice(file, _PROBED_LINES), path)), default=np.inf)

    return next_line(bisect_left(range(path.stat().st_size), t_s, key=time_after))
