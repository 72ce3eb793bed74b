"""What a live page is told of a session. The tick only leaves references here; the work comes after it."""

from collections import OrderedDict, deque
from typing import Any

import orjson

from fleet.agents.rebuild import PromptRebuilder
from fleet.agents.records import Record, is_errand
from fleet.fleet import Tick
from fleet.personas import words_of
from surreal_async.session import Session
from surreal_async.status import describe_progress
from surreal_async.views.cards import Card, Cards, incident_of, prefix_text, request_of
from surreal_async.views.frames import from_tick
from surreal_async.views.packing import pack
from world.state import Snapshot

_DECISIONS_EACH = 8
_REQUESTS = 20_000
_INCIDENTS = 500
_RECENT_S = 2.5


class Feed:
    """Records are kept as JSON, since the garbage collector would pause the ticks to walk through dicts."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._latest: tuple[Snapshot, Tick] | None = None
        self._decisions: dict[int, deque[bytes]] = {}
        self._requests: OrderedDict[int, tuple[bytes, ...]] = OrderedDict()  # the latest used last
        self._incidents: deque[Card] = deque(maxlen=_INCIDENTS)
        self._cards = Cards({})
        self._rebuilder: PromptRebuilder | None = None

    @property
    def has_begun(self) -> bool:
        return self._latest is not None

    def on_tick(self, snapshot: Snapshot, tick: Tick) -> None:
        self._latest = snapshot, tick
        for event in tick.events:
            if event["type"] == "vanished":
                self._decisions.pop(event["actor_id"], None)
            elif incident := incident_of(event):
                self._incidents.append({**incident, "t_s": snapshot.t_s})

    def on_decision(self, record: Record) -> None:
        line, request = orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY), request_of(record)
        if not is_errand(record):
            self._decisions.setdefault(record["driver_id"], deque(maxlen=_DECISIONS_EACH)).append(line)
        if "request" in record:
            self._requests[record["request"]] = (*self._requests.get(record["request"], ()), line)
        if request is not None and request in self._requests:
            self._requests.move_to_end(request)
        if len(self._requests) > _REQUESTS:
            self._requests.popitem(last=False)

    def frame(self, driver_id: int | None, panels: dict[str, str]) -> bytes:
        assert self._latest
        snapshot, tick = self._latest
        facts = {
            "t_s": snapshot.t_s,
            "tick": self._session.ticks - 1,
            "progress": describe_progress(self._session),
            "recent": [one for one in self._incidents if one["t_s"] > snapshot.t_s - _RECENT_S],
            "driver": None if driver_id is None else self._driver(driver_id),
            "panels": panels,
        }
        return pack(facts, {**from_tick(snapshot, tick.labels), "lights": snapshot.lights})

    def _driver(self, driver_id: int) -> dict[str, Any]:
        records = sorted(map(orjson.loads, self._decisions.get(driver_id, ())), key=lambda record: record["t_s"])
        if (agents := self._session.agents) and not all(map(self._cards.knows, records)):
            session, guidelines = self._session, agents.guidelines()
            words = words_of(session.fleet.personas)
            self._cards, self._rebuilder = Cards(guidelines), PromptRebuilder(session.config.prompt, words, guidelines)
        # The page shows a moment that is a frame old, so the answer in force may be the last but one.
        answered = [request_of(record) for record in records if record["source"]][-2:]
        return {
            "id": driver_id,
            "cards": [self._cards.card(record) for record in records],
            "incidents": [one for one in self._incidents if driver_id in one["cars"]][-3:],
            "prompts": {str(request): self._prompt_of(request) for request in answered},
        }

    def _prompt_of(self, request: int | None) -> str | None:
        records = [] if request is None else [*map(orjson.loads, self._requests.get(request, ()))]
        if not (self._rebuilder and records and len(records) == records[0]["batch"] and self._cards.knows(records[0])):
            return None
        prompt = self._rebuilder.prompt(*records)
        return prefix_text(prompt) + prompt.question
