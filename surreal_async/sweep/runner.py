"""Deals a sweep's runs out to workers, and keeps going when a run fails or a worker dies."""

import logging
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from surreal_async.errors import SurrealError
from surreal_async.sweep.answers import Answers
from surreal_async.sweep.folder import SweepFolder
from surreal_async.sweep.gateway import Desk, Gateway
from surreal_async.sweep.messages import Channel, NoServer, Result
from surreal_async.sweep.plan import Job, Plan, servers_of
from surreal_async.sweep.pools import LocalPool, Pool, RayPool
from surreal_async.sweep.spending import SweepLedger

log = logging.getLogger(__name__)

ATTEMPTS = 2  # for a run whose worker dies, since the run itself may be what kills it


class Runner:
    def __init__(self, plan: Plan, folder: SweepFolder, jobs: list[Job]) -> None:
        self._plan, self._folder = plan, folder
        self._queue, self._left = deque(jobs), len(jobs)
        self._attempts: Counter[str] = Counter()
        self._lost_servers: dict[str | None, str] = {}  # with what went wrong
        self._changed = anyio.Condition()
        self._answers = Answers(folder.path / "answers.jsonl")
        self._ledger = SweepLedger(plan.config.llm.max_spend_usd, folder.path / "spending.json")

    async def run(self) -> None:
        options, servers = self._plan.config.sweep, servers_of(self._plan.config)
        pool: Pool = RayPool(options.ray) if options.ray else LocalPool()
        count = min(options.workers or len(servers) or pool.cpus, self._left)
        log.info(f"{self._left} of {len(self._plan.jobs)} runs to do, {count} at a time, in {self._folder.path}")
        async with anyio.create_task_group() as tasks:
            gateway = Gateway(tasks, self._ledger, count)
            self._working = count
            spare = deque(servers)
            for _ in range(count):
                tasks.start_soon(self._keep_a_worker, pool, gateway, spare)
            async with self._changed:
                while self._left and self._working:
                    await self._changed.wait()
            tasks.cancel_scope.cancel()
        if spent_usd := self._ledger.cost_usd:
            log.info(f"The sweep has spent ${spent_usd:.2f}.")
        if self._left and self._lost_servers:
            raise SurrealError(f"no server is left: {next(iter(self._lost_servers.values()))}")
        if self._left:
            raise SurrealError("no worker could start; on Ray, every node needs this version of surreal-async")

    async def _keep_a_worker(self, pool: Pool, gateway: Gateway, spare: deque[str]) -> None:
        server = spare.popleft() if spare else None
        while spare or server not in self._lost_servers:
            if server in self._lost_servers:
                server = spare.popleft()
            async with _worker(pool) as channel:
                if (ready := await channel.receive()) is None:
                    break
                while await self._do(await self._next_job(), channel, gateway, server, ready.host):
                    pass
        self._working -= 1
        await self._notify()

    async def _next_job(self) -> Job:
        async with self._changed:
            while not self._queue:
                await self._changed.wait()
            return self._queue.popleft()

    async def _do(self, job: Job, channel: Channel, gateway: Gateway, server: str | None, host: str) -> bool:
        """Returns whether the worker can go on."""
        config = job.config
        shares = config.sweep.share_answers and config.clock == "lockstep"
        channel.send(config.model_copy(update={"out": self._folder.path / "runs" / job.name, "carla": server}))
        async with anyio.create_task_group() as requests:
            desk = Desk(gateway, channel, requests, self._answers if shares else None)
            while (message := await channel.receive()) is not None and not isinstance(message, Result | NoServer):
                desk.take(message)
            requests.cancel_scope.cancel()
        self._attempts[job.name] += message is None
        if isinstance(message, NoServer):  # or its worker would fail the whole queue in no time
            log.warning(f"Going on without the server at {server}: {message.error}")
            self._lost_servers[server] = message.error
            self._queue.appendleft(job)
        elif message is None and self._attempts[job.name] < ATTEMPTS:
            log.warning(f"The worker of {job.name} died; starting that run again.")
            self._queue.appendleft(job)
        else:
            result = message or Result({}, {}, f"its worker died, {ATTEMPTS} times")
            asking = {"shared_answers": desk.shared_answers, "cost_usd": round(desk.cost_usd, 6)}
            self._finish(job, result._replace(figures=result.figures | asking, host=host))
        await self._notify()
        return isinstance(message, Result)

    def _finish(self, job: Job, result: Result) -> None:
        self._folder.save(job, result)
        self._left -= 1
        total = len(self._plan.jobs)
        line = f"[{total - self._left}/{total}] {job.setting.label}, seed {job.config.seed}"
        log.log(logging.WARNING if result.error else logging.INFO, f"{line}: {result.error or 'done'}")

    async def _notify(self) -> None:
        async with self._changed:
            self._changed.notify_all()


@asynccontextmanager
async def _worker(pool: Pool) -> AsyncIterator[Channel]:
    worker = pool.start()
    channel = Channel(worker)
    try:
        yield channel
    finally:
        channel.send(None)
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(worker.end)
