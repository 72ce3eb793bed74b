"""A walker who waits at the kerb, steps into the ego's path and goes back. Walkers have no model."""

import math
from dataclasses import dataclass

from fleet.driving.walkers import DART_MPS, Crowd
from surreal_async.stress.fault import EMERGENCY
from surreal_async.stress.streets import Streets
from surreal_async.stress.tracks import seen_from
from world.compiled import Row
from world.roads.network import NONE
from world.state import Pose

_KERB_M = 1.0  # beyond the edge of the road
_MARGIN_M = 2.0
_LINGER_S = 1.5


def kerb_ahead(streets: Streets, ego: Row, clear_m: float) -> Pose | None:
    """A place beside the road straight on, further from the ego than anything may appear."""
    for number, start_m in streets.straight_on(ego, clear_m + 60.0):
        share = (max(clear_m + 10.0, start_m + 8.0) - start_m) / max(streets.lanes[number].length_m, 1e-3)
        if streets.lanes[number].junction != NONE or share >= 1.0:
            continue
        outwards, side = ("left", -1.0) if streets.roads.left_hand else ("right", 1.0)
        while streets.lanes[number][outwards] != NONE:
            number = streets.lanes[number][outwards]
        lane = streets.lanes[number]
        point = streets.points[lane.first_point + int(share * (lane.point_count - 1))]
        out_m = side * (0.5 * point.width_m + _KERB_M)
        x_m, y_m = float(point.x_m - point.uy * out_m), float(point.y_m + point.ux * out_m)
        if math.hypot(x_m - ego.x_m, y_m - ego.y_m) > clear_m:
            return Pose(x_m, y_m, float(point.z_m), math.atan2(-side * point.ux, side * point.uy))
    return None


@dataclass
class Stepper:
    walker_id: int
    kerb: Pose
    turns_back_s: float | None = None

    def step_out(self, crowd: Crowd, ego: Row, t_s: float, way_out: bool) -> bool:
        """Go, if this is the last moment that leaves the ego room to stop."""
        ahead_m, aside_m = map(float, seen_from(ego, self.kerb.x_m, self.kerb.y_m))
        speed_mps, (reaction_s, brake_mps2) = math.hypot(ego.vx_mps, ego.vy_mps), EMERGENCY
        if speed_mps < 3.0 or abs(aside_m) > 8.0 or abs(ego.yaw_rate_radps) > 0.1:
            return False
        to_path_s = max(abs(aside_m) - 0.5 * ego.width_m - 0.4, 0.0) / DART_MPS
        stopping_m = speed_mps * reaction_s + speed_mps**2 / (2 * brake_mps2) + _MARGIN_M
        spare_m = ahead_m - 0.5 * ego.length_m - speed_mps * to_path_s - stopping_m * (1.0 if way_out else 0.3)
        if not 0.0 <= spare_m < 0.3 * speed_mps:
            return False
        crowd.dart(self.walker_id, ego.x_m + ahead_m * math.cos(ego.yaw_rad), ego.y_m + ahead_m * math.sin(ego.yaw_rad))
        self.turns_back_s = t_s + abs(aside_m) / DART_MPS + _LINGER_S
        return True

    def go_back(self, crowd: Crowd) -> None:
        crowd.dart(self.walker_id, self.kerb.x_m, self.kerb.y_m)
