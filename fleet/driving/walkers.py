"""People on the pavements, steered through the same seam as the cars."""

import math
from functools import cached_property

import numpy as np

from fleet.driving.walkers_state import WALKER, Mode, Paths, Scene, Streets, lay_paths
from fleet.driving.walkers_tick import steer_walkers
from fleet.errors import BadFleetInput
from world.boxes import table_size
from world.compiled import Row, Rows
from world.roads.locate import index_points
from world.roads.network import NONE, Roads
from world.seam import World
from world.state import CONTROL, Kind, Pose, Snapshot, Spawn

PACE_MPS, PACE_SPREAD_MPS = 1.34, 0.2
PACE_RANGE_MPS = (0.9, 1.9)
ASIDE_RANGE_M = (0.2, 0.9)
DART_MPS = 2.5
PAVEMENT_PER_WALKER_M = 2.0
SPAWN_TRIES = 20
SPAWN_GRACE_FRAMES = 100
RANDOM_STREAM = 0x57414C4B  # keeps the walkers' numbers apart from others drawn from the same seed


class Crowd:
    """Costs nothing until it has a walker."""

    def __init__(self, roads: Roads, seed: int, careless_share: float) -> None:
        self._roads, self._seed, self._careless_share = roads, seed, careless_share
        self._walkers = np.zeros(0, WALKER)  # by rising id
        self._controls = np.zeros(0, CONTROL)
        self._draws = 0

    @property
    def ids(self) -> list[int]:
        return self._walkers["id"].tolist()

    def fill(self, world: World, count: int) -> None:
        """Top the crowd up to `count`, as far as free spots are found."""
        for _ in range(SPAWN_TRIES):
            missing = count - int(np.count_nonzero(~self._walkers["placed"]))
            if missing <= 0:
                return
            check_walker_capacity(self._roads, count)
            walkers = self._draw(missing)
            self._spawn(world, walkers, [self._start(walker) for walker in walkers])

    def place(self, world: World, pose: Pose) -> int | None:
        """Add a walker who stands at `pose` until told to dart. None if the spot is taken."""
        walkers = self._draw(1)
        walkers["placed"], walkers["mode"], walkers["goal"] = True, Mode.STAND, NONE
        return self._spawn(world, walkers, [pose])[0]

    def dart(self, walker_id: int, x_m: float, y_m: float, speed_mps: float = DART_MPS) -> None:
        """Send a walker to a point with no regard for what is coming. A placed one stays there; others walk back."""
        rows = np.flatnonzero(self._walkers["id"] == walker_id)
        if not len(rows):
            raise BadFleetInput(f"there is no walker {walker_id}")
        if not (math.isfinite(x_m + y_m + speed_mps) and speed_mps > 0):
            raise BadFleetInput(f"a walker cannot dart to ({x_m}, {y_m}) at {speed_mps} m/s")
        walker = self._walkers[rows[0]]
        walker.mode, walker.target_x_m, walker.target_y_m, walker.dart_mps = Mode.DART, x_m, y_m, speed_mps

    def steer(self, snapshot: Snapshot) -> Rows:
        """A CONTROL row for each of our walkers in the frame, valid until the next call."""
        if not len(self._walkers):
            return self._controls[:0]
        count = self._steer(self._walkers, snapshot)
        if count < len(self._walkers):
            self._walkers = self._walkers[self._walkers["grace"] >= 0]
        return self._controls[:count]

    def _steer(self, walkers: Rows, snapshot: Snapshot) -> int:
        actors = snapshot.actors
        grid = np.empty(table_size(max(len(actors), 512)), np.int32), np.empty(len(actors), np.int32)
        scene = Scene(float(snapshot.t_s), actors, snapshot.lights, *grid)
        return steer_walkers(walkers, self._paths, self._streets, scene, self._controls)

    @cached_property
    def _paths(self) -> Paths:
        return lay_paths(self._roads)

    @cached_property
    def _streets(self) -> Streets:
        graph = self._roads.graph
        return Streets(graph, index_points(graph.points), np.full(len(self._roads.signal_ids), -np.inf))

    @cached_property
    def _pavements(self) -> tuple[Rows, Rows]:
        """The pieces that walkers start on, and their running length."""
        ways = self._paths.ways[~self._paths.ways["crossing"]]
        return ways, np.cumsum(_lengths_m(self._roads, ways))

    def _draw(self, count: int) -> Rows:
        walkers = np.zeros(count, WALKER)
        for walker in walkers:
            self._draws += 1
            random = np.random.default_rng([RANDOM_STREAM, self._seed, self._draws])
            walker.chance = random.integers(2**63)
            walker.pace_mps = np.clip(random.normal(PACE_MPS, PACE_SPREAD_MPS), *PACE_RANGE_MPS)
            walker.aside_m = random.uniform(*ASIDE_RANGE_M)
            walker.careless = random.random() < self._careless_share
        return walkers

    def _start(self, walker: Row) -> Pose:
        """Put a walker on a random piece of pavement, heading for its end."""
        random, (ways, running_m) = np.random.default_rng(walker.chance), self._pavements
        way = ways[np.searchsorted(running_m, random.uniform(0, running_m[-1]))]
        start, end = self._roads.walk_nodes[[way.start, way.end]]
        walker.node, walker.goal, walker.give_up_s = way.end, way.start, -math.inf  # its first act is to turn back
        x_m, y_m, z_m = (start + (end - start) * random.random()).tolist()
        return Pose(x_m, y_m, z_m, math.atan2(end[1] - start[1], end[0] - start[0]))

    def _spawn(self, world: World, walkers: Rows, poses: list[Pose]) -> list[int | None]:
        self._steer(walkers[:0], world.snapshot())  # compiles the kernel ahead of the first tick
        seeds = (walkers["chance"] >> 32).tolist()
        ids = world.spawn([Spawn(Kind.WALKER, pose, seed) for pose, seed in zip(poses, seeds, strict=True)])
        walkers["heading_rad"], walkers["grace"] = [pose.yaw_rad for pose in poses], SPAWN_GRACE_FRAMES
        walkers["id"] = [NONE if actor_id is None else actor_id for actor_id in ids]
        everyone = np.concatenate([self._walkers, walkers[walkers["id"] != NONE]], dtype=WALKER)
        self._walkers = everyone[np.argsort(everyone["id"])]
        self._controls = np.zeros(len(everyone), CONTROL)
        return ids


def check_walker_capacity(roads: Roads, count: int) -> None:
    pavement_m = _lengths_m(roads, roads.walkways[~roads.walkways["crossing"]]).sum()
    room = int(pavement_m / PAVEMENT_PER_WALKER_M)
    if count > room:
        cause = f"pavements for at most {room} walkers" if room else "no pavements for walkers"
        raise BadFleetInput(f"{roads.name} has {cause}, and {count} were asked for")


def _lengths_m(roads: Roads, ways: Rows) -> Rows:
    return np.linalg.norm(roads.walk_nodes[ways["end"]] - roads.walk_nodes[ways["start"]], axis=1).astype(float)
