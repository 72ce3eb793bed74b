"""Does a CARLA server behave as the drivers assume, and can they keep their lanes on it?"""

from collections.abc import Generator

import numpy as np

from fleet.fleet import Fleet
from fleet.options import FleetOptions
from surreal_async.config import Config, host_and_port
from surreal_async.errors import SurrealError, plain_errors
from surreal_async.patience import noticing_compiles
from surreal_async.stress.streets import Streets
from world.carla_backend.checks import Finding, check_server
from world.carla_backend.connection import connect
from world.compiled import Row
from world.embedded.world import NO_CONTROLS
from world.roads.network import NONE
from world.seam import World
from world.state import Lamp

CARS, DRIVE_S = 4, 20.0
ASTRAY_M = 0.75  # beyond this, a car of ordinary width is over the line
_LEAST_M = 50.0
_STEADY = FleetOptions.model_validate(
    {"personas": "expert", "traits": {"lane_offset_m": 0, "auto_lane_change": 0, "keep_right": 0}}
)


def examine_server(config: Config) -> Generator[Finding, None, None]:
    try:
        with plain_errors():
            connection = connect(*host_and_port(config.carla or ""), config.carla_client)
            yield from check_server(connection, [check_lane_keeping])
    except SurrealError as error:
        yield Finding("connection", False, str(error))


def check_lane_keeping(world: World) -> Finding:
    """Our own drivers, with no model, on the server's own physics and map."""
    with noticing_compiles("the drivers"):
        fleet, streets = Fleet(world, _STEADY, seed=0, timing=None), Streets(world.roads)
    fleet.fill(CARS, walkers=0)
    snapshot, offsets_m, driven_m = world.step(NO_CONTROLS), [], 0.0
    until_s = snapshot.t_s + DRIVE_S
    while snapshot.t_s < until_s:
        tick = fleet.tick(snapshot)
        for car, label in zip(snapshot.actors, tick.labels, strict=True):
            if label.ours and (speed_mps := np.hypot(car.vx_mps, car.vy_mps)) > 1.0:
                driven_m += speed_mps * snapshot.dt_s
                offsets_m.append(_offset_m(streets, car, bool(label.lamps & (Lamp.LEFT_BLINKER | Lamp.RIGHT_BLINKER))))
        snapshot = world.step(tick.controls)
    if driven_m < _LEAST_M:
        return Finding("lane keeping", False, f"{CARS} cars drove only {driven_m:.0f} m in {DRIVE_S:.0f} s")
    offset_m = np.nanquantile(offsets_m, 0.95, method="higher")
    detail = f"within {offset_m:.2f} m of the lane's centre for 95% of {driven_m:.0f} m; the most is {ASTRAY_M} m"
    return Finding("lane keeping", bool(offset_m <= ASTRAY_M), detail)


def _offset_m(streets: Streets, car: Row, signalling: bool) -> float:
    """NaN for a car that is changing lane."""
    if (found := streets.point_under(car)) == NONE:
        return np.inf
    point = streets.points[found]
    if signalling and streets.lanes[point.lane].junction == NONE:
        return np.nan
    return abs((car.y_m - point.y_m) * point.ux - (car.x_m - point.x_m) * point.uy)
