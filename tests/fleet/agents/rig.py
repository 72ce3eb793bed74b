"""Agents on the real simulated endpoint, with a clock that the test moves."""

import asyncio
import math
from collections import deque
from contextlib import asynccontextmanager

import anyio
import numpy as np

from fleet.agents.front import Agents, Models
from fleet.agents.options import CoachOptions, DecisionOptions, PromptOptions
from fleet.inbox import Answer
from fleet.scene import Bands, Ego, Junction, Leader, Observation, Pace, Scene, Side, Walker
from fleet.tally import TALLY
from llm_clients.options import LlmOptions
from llm_clients.providers import open_endpoint

PERSONAS = {"calm": "You are a calm driver.", "hasty": "You are an impatient driver."}
CLEAR = Bands(Pace.NORMAL, Leader.NONE, Junction.NONE, Walker.NONE, False, False, Side.NONE, Ego.NONE)
RED = CLEAR._replace(junction=Junction.RED)
GREEN = CLEAR._replace(junction=Junction.GREEN)
CLOSE = CLEAR._replace(leader=Leader.CLOSE)
WALKER = CLEAR._replace(walker=Walker.CLOSE)


def seen(driver_id, bands=CLEAR, *, persona="calm", instruction="", risk=0.0, ego_m=math.inf, speed_mps=10.0):
    gap_m = 12.0 if bands.leader else None
    scene = Scene(
        bands, speed_mps, 11.1, gap_m, gap_m and 8.0, None, 20.0 if bands.junction else None, Side.NONE, None, None
    )
    return Observation(driver_id, 0.0, scene, persona, instruction, risk, True, ego_m)


def tally(ids, **columns):
    rows = np.zeros(len(ids), TALLY)
    rows["id"], rows["time_s"], rows["distance_m"] = list(ids), 60.0, 400.0
    for name, values in columns.items():
        rows[name] = values
    return rows


def endpoint(llm=None, **simulated):
    options = LlmOptions(provider="simulated", simulated={"latency_s": 0.01} | simulated, **(llm or {}))
    return open_endpoint(options, "fleet.agents.rules:answer")


class Rig:
    def __init__(self, agents, inbox, models):
        self.agents, self.inbox, self.endpoint = agents, inbox, models.driver
        self.t_s, self.ticks = 0.0, 0
        self.taken = []
        self._records = []

    def tick(self, *due, dt_s=0.05):
        self.t_s, self.ticks = self.t_s + dt_s, self.ticks + 1
        taken = [self.inbox.popleft() for _ in range(len(self.inbox))]
        self.taken += taken
        due = [one._replace(t_s=self.t_s) for one in due]
        self.agents.observe(self.ticks, self.ticks + 1000, self.t_s, due, taken)

    async def until(self, condition):
        with anyio.fail_after(30):
            while not condition():
                await asyncio.sleep(0.003)

    async def replies(self):
        await self.until(lambda: not self.in_flight)

    async def ask(self, *due):
        """Tick until these have all been dealt with. The world waits, so nothing is late."""
        self.tick(*due)
        while self.in_flight or self.inbox or self.agents.stats()["queued"]:
            await self.replies()
            self.tick()

    @property
    def in_flight(self):
        return self.agents.stats()["in_flight"]

    @property
    def requests(self):
        return self.agents.stats()["requests"]

    @property
    def records(self):
        self._records += self.agents.take_records()
        return self._records

    @property
    def outcomes(self):
        """By time of observation, then driver."""
        return [one["outcome"] for one in sorted(self.records, key=lambda one: (one["t_s"], one["driver_id"]))]

    @property
    def answers(self):
        return [item for item in (*self.taken, *self.inbox) if isinstance(item, Answer)]


@asynccontextmanager
async def rig_on(models, *, prompt=None, coach=None, lockstep=False, **decisions):
    inbox = deque()
    options = DecisionOptions(**{"budget_s": 2.0, "recheck_share": 0.0} | decisions)
    sections = options, PromptOptions(**prompt or {}), CoachOptions(**coach or {})
    async with Agents(models, inbox, PERSONAS, *sections, lockstep, seed=1) as agents:
        yield Rig(agents, inbox, models)


@asynccontextmanager
async def rig(simulated=None, llm=None, **options):
    async with endpoint(llm, **simulated or {}) as driver, rig_on(Models(driver), **options) as made:
        yield made
