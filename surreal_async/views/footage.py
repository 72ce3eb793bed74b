"""All that a report reads of a run's ticks, decisions and events, and the replay that shows it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from surreal_async.record.reader import Run
from surreal_async.views.cards import Card, incident_of
from surreal_async.views.film import Part, lights_on, read_film
from surreal_async.views.frames import ACTIONS, SOURCES, UNDRIVEN, names
from surreal_async.views.markup import Html, join, tag
from surreal_async.views.packing import embedded, pack
from surreal_async.views.page import note
from surreal_async.views.sampling import FINEST_STEP_S, Budget, Span, plan
from surreal_async.views.stage import button, field, stage
from surreal_async.views.thoughts import Thoughts
from surreal_async.views.town import embedded_town
from surreal_async.wording import counted, duration
from world.roads.network import Roads

_GRAVEST_FIRST = ("collision", "relocation", "override", "refused")
_KEPT_OF_A_KIND = 20_000
_LISTED = 120
_SIGNALS_PER_ROW = 16  # a light takes less room than an actor
_SPEEDS = (0.25, 1, 4, 16)


class Footage:
    """Of a run that has at least one row."""

    def __init__(self, run: Run, parts: list[Part], roads: Roads, budget: Budget) -> None:
        self._run, self._roads = run, roads
        self.span = Span(parts[0].span.from_s, parts[-1].span.to_s)
        self.counts: Counter[str] = Counter()
        incidents = sorted(self._read_incidents(), key=lambda one: _GRAVEST_FIRST.index(one["type"]))
        grave = [one for one in incidents if one["type"] != "refused"]

        actors = sum(part.rows for part in parts) / sum(part.ticks for part in parts)
        rows_per_s = (actors + len(roads.signal_ids) / _SIGNALS_PER_ROW + 1) / FINEST_STEP_S
        decisions = run.folder / "decisions.jsonl"
        decision_bytes = decisions.stat().st_size if decisions.is_file() else 0
        self.sampling = plan(self.span, rows_per_s, decision_bytes, [one["t_s"] for one in grave], budget)
        self.film, self.thoughts = read_film(parts, self.sampling), Thoughts(run, self.sampling)

        spans = self.sampling.spans
        self._incidents = [one for one in incidents if any(s.from_s <= one["t_s"] <= s.to_s for s in spans)]
        self._listed = sorted([one for one in self._incidents if one["type"] != "refused"][:_LISTED], key=_time)
        self._grave = self.counts.total() - self.counts["refused"]

    def replay(self) -> Html:
        speeds = (
            tag("option", f"{speed}\N{MULTIPLICATION SIGN}", value=speed, selected="" if speed == 1 else None)
            for speed in _SPEEDS
        )
        slider = field(id="scrub", type="range", step="any", aria_label="Time")
        bar = join(
            button("Play", id="play"),
            tag("div", tag("canvas", id="marks"), slider, class_="timeline"),
            tag("output", id="clock"),
            tag("select", *speeds, id="speed", aria_label="Speed of the replay"),
        )
        jumps = [
            button(
                tag("time", f"{one['t_s']:.1f} s"),
                tag("b", f"car {one['cars'][0]}"),
                one["text"],
                class_=one["type"],
                data_t=str(one["t_s"]),
                data_car=one["cars"][0],
            )
            for one in self._listed
        ]
        remarks = " ".join(self._remarks())
        return join(
            stage(bar), tag("div", *jumps, id="incidents") if jumps else None, note(remarks) if remarks else None
        )

    def data(self) -> Html:
        film, (facts, cards) = self.film, self.thoughts.packed()
        facts |= {
            "names": names(film.personas),
            "incidents": sorted(self._incidents, key=_time),
            "clips": [tuple(span) for span in self.sampling.spans],
            "has_model": self._run.info["llm"]["provider"] != "none",
        }
        lights = lights_on(film.t_s, self._run.events("light"), self._roads.signal_ids)
        frames = {"t_s": film.t_s, "tick": film.tick, "first_row": film.first_row, "lights": lights}
        return join(
            embedded_town(self._roads), embedded("film", pack(facts, {**frames, **film.actors, "cards": cards}))
        )

    def sources_over_time(self, points: int) -> tuple[list[float], dict[str, list[float]]]:
        film = self.film
        times_s, counts = [], []
        for frames in np.array_split(np.arange(len(film.t_s)), min(points, len(film.t_s))):
            sources = film.actors["source"][film.first_row[frames[0]] : film.first_row[frames[-1] + 1]]
            if len(sources := sources[sources != UNDRIVEN]):
                times_s.append(float(film.t_s[frames].mean()))
                counts.append(np.bincount(sources, minlength=len(SOURCES)) / len(sources))
        return times_s, {name: [float(row[place]) for row in counts] for place, name in enumerate(SOURCES)}

    def estimated_summary(self) -> dict[str, Any]:
        """For a run that was killed before it wrote its own."""
        actors, sim_s = self.film.actors, self.span.to_s - self.span.from_s
        if not (rows := int((driven := actors["source"] != UNDRIVEN).sum())):
            return {}
        sources, actions = (
            dict(zip(words, (np.bincount(actors[name][driven], minlength=len(words)) / rows).tolist(), strict=True))
            for name, words in (("source", SOURCES), ("action", ACTIONS))
        )
        vehicle_s, speed_kmh = rows / len(self.film.t_s) * sim_s, float(actors["speed_kmh"][driven].mean())
        return {
            "model_share": sources["fresh"] + sources["reused"],
            "sources": sources,
            "actions": actions,
            "drivers": len(np.unique(actors["id"][driven])),
            "sim_s": sim_s,
            "vehicle_s": vehicle_s,
            "vehicle_km": speed_kmh * vehicle_s / 3600,
            "mean_speed_kmh": speed_kmh,
            "collisions": self.counts["collision"],
            "overrides": self.counts["override"],
        }

    def _read_incidents(self) -> Iterator[Card]:
        for event in self._run.events(*_GRAVEST_FIRST):
            if incident := incident_of(event):
                self.counts[event["type"]] += 1
                if self.counts[event["type"]] <= _KEPT_OF_A_KIND:
                    yield {**incident, "t_s": event["t_s"]}

    def _remarks(self) -> Iterator[str]:
        sampling = self.sampling
        if self._grave > len(self._listed):
            yield f"Listed are {len(self._listed)} of {self._grave:,} incidents, collisions first; see events.jsonl."
        if not sampling.whole:
            from_s, to_s = sampling.clips[0]
            clips = f"{len(sampling.clips)} evenly spread clips of {duration(to_s - from_s)}"
            yield f"To keep this page small, the replay and the charts over time hold only {clips}."
        if sampling.step_s > FINEST_STEP_S:
            yield f"The replay is thinned out to a frame every {sampling.step_s:.1f} s, and glides between them."
        if sampling.close_ups:
            yield f"It has every {FINEST_STEP_S} s around {counted(len(sampling.close_ups), 'incident')}."
        if self.thoughts.no_prompts:
            yield self.thoughts.no_prompts


def _time(incident: Card) -> float:
    return incident["t_s"]
