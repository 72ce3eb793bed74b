"""Decisions and incidents as the viewer's side panel shows them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from fleet.agents.guidelines import Book
from fleet.agents.records import Record, latency_ms
from fleet.agents.words import Topic
from llm_clients.types import Prompt

Card: TypeAlias = dict[str, Any]

_COPIED = ("tick", "outcome", "action", "situation", "explanation", "words", "instruction", "memory", "error")
_DISTANCES = ("leader_gap_m", "junction_m", "walker_m")


class Cards:
    def __init__(self, guidelines: Mapping[str, Any]) -> None:
        self._versions = Book.model_validate(guidelines).rounds if guidelines else ()
        self._advice: dict[tuple[int, str, str, bool], list[str]] = {}

    def card(self, record: Record) -> Card:
        """Empty entries are left out."""
        scene = record["scene"]
        card = {
            **{key: record[key] for key in _COPIED},
            **{key: round(scene[key]) for key in _DISTANCES if scene[key] is not None},
            "t_s": round(record["t_s"], 2),
            "limit_kmh": round(scene["limit_mps"] * 3.6),
            "latency_ms": latency_ms(record),
            "guidelines": self._guidelines(record),
            "request": request_of(record),
        }
        return {key: value for key, value in card.items() if value or value == 0}

    def knows(self, record: Record) -> bool:
        """A killed run may not have written its latest guidelines."""
        return record["guidelines"] < len(self._versions)

    def _guidelines(self, record: Record) -> list[str]:
        version, persona, topic, on_trial = key = tuple(
            record[name] for name in ("guidelines", "persona", "topic", "on_trial")
        )
        if key not in self._advice:
            listed = self._versions[version].guidelines if self.knows(record) else ()
            self._advice[key] = [one.text for one in listed if one.applies(persona, Topic(topic), on_trial)]
        return self._advice[key]


def request_of(record: Record) -> int | None:
    """The request that gave this decision its answer."""
    return record.get("reused_from", record.get("request"))


def prefix_text(prompt: Prompt) -> str:
    """All that comes before the question."""
    turns = "".join(f"[user]\n{question}\n\n[assistant]\n{answer}\n\n" for question, answer in prompt.examples)
    return f"[system]\n{prompt.system}\n\n{turns}[user]\n"


def incident_of(event: Mapping[str, Any]) -> Card | None:
    """An event that is worth a look, in words."""
    kind, cause = event["type"], str(event.get("reason", "")).replace("_", " ")
    cars: Sequence[int] = [event[key] for key in ("actor_id", "other_id") if event.get(key)]
    if kind == "collision":
        between = f"of {cars[0]} and {cars[1]}" if len(cars) > 1 else "with scenery"
        text = f"Collision {between} at {event['impact_mps'] * 3.6:.0f} km/h"
    elif kind == "override":
        text = f"Guard overrode {event['action']}: {cause}"
    elif kind == "refused":
        text = f"Could not do {event['action']}: {cause}"
    elif kind == "relocation" and event["reason"] != "left_map":
        text = f"Moved elsewhere: {cause}"
    else:
        return None
    return {"type": kind, "cars": cars, "text": text}
