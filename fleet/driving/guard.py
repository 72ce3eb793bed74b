"""The guard: brake at the last moment that still avoids a crash or crossing a line without leave."""

from fleet.driving.kinematics import FULL_NEED_MPS2, braking_need
from fleet.driving.looking import is_squeezing, touching_nose
from fleet.driving.pace import end_gap_m
from fleet.driving.state import Around, Car, Cause, Happening, report
from world.compiled import Row, Rows, inner
from world.roads.network import NONE
from world.state import Kind

STEPS_IN_MPS2 = 5.0  # inside what a car with weak brakes can do
LETS_GO_MPS2 = 3.5
_LETS_BRIEFED_GO_MPS2 = 4.7  # so that it can tailgate
MARGIN_M = 0.8
_SPELL_S = 2.0  # overrides closer together than this are one
_CRAWL_MPS = 3.0


@inner
def assess(car: Car, around: Around, yield_need_mps2: float) -> None:
    """Find the hazard that calls for the hardest braking, allowing for the speed gained before the brakes bite."""
    me = car.me
    speed_mps = me.speed_mps + 0.25 * max(me.command_mps2, 0.0)
    me.need_mps2, me.need_cause = yield_need_mps2, Cause.RIGHT_OF_WAY
    if me.leader != NONE:
        leader = around.shapes[me.leader]
        gap_m = me.leader_gap_m
        if me.leader_mps < -1.0 and leader.driver == NONE:  # head-on: only our share of the gap is ours
            gap_m *= (speed_mps + 1.0) / (speed_mps + 1.0 - me.leader_mps)
        _consider(me, braking_need(speed_mps, gap_m - MARGIN_M, me.leader_mps), _cause_of(leader))
    if me.gate_lane != NONE:
        cause = me.hold if me.hold != Cause.NONE else Cause.RIGHT_OF_WAY.value
        _consider(me, braking_need(speed_mps, me.gate_m + 0.3, 0.0), cause)
    if car.route.ends:
        _consider(me, braking_need(speed_mps, end_gap_m(car) + 0.3, 0.0), Cause.LANE_END.value)
    touched = touching_nose(car, around) if me.speed_mps < _CRAWL_MPS else NONE
    if (
        touched != NONE
        and around.shapes[touched].vx_mps * me.ux + around.shapes[touched].vy_mps * me.uy < speed_mps + 0.1
    ):
        _consider(me, FULL_NEED_MPS2, _cause_of(around.shapes[touched]))


@inner
def _cause_of(shape: Row) -> int:
    if shape.kind == Kind.VEHICLE:
        return Cause.VEHICLE.value
    return Cause.WALKER.value if shape.kind == Kind.WALKER else Cause.OBSTACLE.value


@inner
def _consider(me: Row, need_mps2: float, cause: int) -> None:
    if need_mps2 > me.need_mps2:
        me.need_mps2, me.need_cause = need_mps2, cause


@inner
def guarded_accel(car: Car, notices: Rows, wish_mps2: float) -> float:
    me, board = car.me, car.board
    on_duty = (board.guard and car.body.guarded > 0.5) or is_squeezing(car)
    lets_go_mps2 = _LETS_BRIEFED_GO_MPS2 if me.briefed else LETS_GO_MPS2
    me.guarding = on_duty and me.need_mps2 > (lets_go_mps2 if me.guarding else STEPS_IN_MPS2)
    if not me.guarding:
        return wish_mps2
    # Near a standstill any braking will do, and a driver who is braking already has not been overridden.
    accel_mps2 = -min(1.15 * me.need_mps2, 1.0 + 4.0 * me.speed_mps)
    if wish_mps2 > min(0.6 * accel_mps2, -0.2) and not is_squeezing(car):
        if board.t_s > me.overridden_s + _SPELL_S:
            car.tally.overrides += 1
            report(car, notices, Happening.OVERRIDE.value, me.need_cause)
        me.overridden_s = board.t_s
    return min(wish_mps2, accel_mps2)
