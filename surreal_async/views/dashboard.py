"""The live page's figures, charts and guidelines."""

from collections import deque
from collections.abc import Callable
from typing import Any

from surreal_async.session import Session
from surreal_async.views.axes import Axis
from surreal_async.views.charts import Series, lines
from surreal_async.views.headline import (
    SOURCE_ORDER,
    TIME,
    guidelines_table,
    headline_figures,
    latency_chart,
    sources_chart,
)
from surreal_async.views.markup import Html, join, tag
from surreal_async.views.page import grid, section

SAMPLE_EVERY_S = 1.0
_SAMPLES = 120


class Dashboard:
    def __init__(self, session: Session) -> None:
        self._session, self._budget_s = session, session.config.decisions.budget_s
        self._reading = session.reading()
        self._t_s: deque[float] = deque(maxlen=_SAMPLES)
        self._samples: deque[dict[str, Any]] = deque(maxlen=_SAMPLES)
        self._painters: dict[str, Callable[[], Html]] = {"figures": self._figures, "lateness": self._lateness}
        if agents := session.agents:
            self._painters |= {
                "sources": self._sources,
                "latency": self._latency,
                "spend": self._spend,
                "guidelines": lambda: guidelines_table(agents.guidelines()),
            }
        self._stale: deque[str] = deque()
        self.panels: dict[str, str] = {}  # markup, by the id of its place in the page

    def places(self) -> Html:
        charts = (tag("div", id=name) for name in self._painters if name not in ("figures", "guidelines"))
        guidelines = section("The coach's guidelines", tag("div", id="guidelines")) if self._session.agents else None
        return join(tag("div", id="figures"), grid(*charts), guidelines)

    def sample(self) -> None:
        start, self._reading = self._reading, self._session.reading()
        # A server's clock may start anywhere, so time before the first tick says nothing.
        if 0 < start.ticks < self._reading.ticks:
            figures = self._session.figures(start, self._reading)
            self._t_s.append(self._reading.t_s)
            self._samples.append({**figures, "spent_usd": self._reading.spending.get("cost_usd", 0.0)})
        self._stale.extend(name for name in self._painters if name not in self._stale)

    def paint_one(self) -> None:
        """One panel takes a small part of the time between two ticks, and all of them might not."""
        if self._stale:
            name = self._stale.popleft()
            self.panels[name] = self._painters[name]().markup

    def _figures(self) -> Html:
        return headline_figures(self._session.summary(), self._session.model, self._budget_s)

    def _lateness(self) -> Html:
        config, t_s = self._session.config, list(self._t_s)
        if config.follow or config.clock == "lockstep":  # no tick is planned, so none is late
            pace = Series("pace", t_s, [one["real_time_factor"] for one in self._samples])
            return lines("Pace", [pace], TIME, Axis("times real time"))
        series = [
            Series(name, t_s, [one["ticks"][f"late_{name}_ms"] for one in self._samples]) for name in ("p50", "max")
        ]
        return lines("Tick lateness", series, TIME, Axis("ms"))

    def _sources(self) -> Html:
        shares = {name: [one["sources"][name] for one in self._samples] for name in SOURCE_ORDER}
        return sources_chart(list(self._t_s), shares)

    def _latency(self) -> Html:
        return latency_chart(list(self._t_s), [one["latency_ms"] for one in self._samples], self._budget_s)

    def _spend(self) -> Html:
        spent = Series("spent", list(self._t_s), [one["spent_usd"] for one in self._samples])
        billed = any(endpoint.is_paid for endpoint in self._session.endpoints.all)
        cap = f"The cap is ${self._session.config.llm.max_spend_usd:g}." if billed else "Nothing is billed."
        return lines("Spend", [spent], TIME, Axis("US dollars"), caption=cap)
