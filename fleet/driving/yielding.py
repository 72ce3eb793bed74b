"""Inside a junction: keep out of each conflict until those who go first are through it."""

from typing import NamedTuple

from fleet.driving.kinematics import approach, braking_need, can_escape, idm_follow, time_to_cover
from fleet.driving.state import FAR_M, STRANGER_TICKET, Car, Claims, Town
from world.compiled import Row, inner
from world.roads.network import NONE, Meeting

_SPARE_S = 1.5  # between us and a stranger at a crossing point
_HOPELESS_MPS2 = 9.0  # braking would only leave the car standing in a stranger's path


class Yield(NamedTuple):
    accel_mps2: float  # the most that comfort allows
    need_mps2: float
    other: int  # the driver that binds, or NONE


@inner
def give_way(car: Car, town: Town, claims: Claims) -> Yield:
    route, graph = car.route, town.graph
    accel_mps2, need_mps2, other, start_m = FAR_M, 0.0, NONE, -route.s_m
    for slot in range(route.count):
        number, ticket = route.lanes[slot], route.tickets[slot]
        lane = graph.lanes[number]
        if town.gates[number].gated and not ticket:
            break
        for c in range(lane.first_conflict, lane.first_conflict + lane.conflict_count if ticket else 0):
            conflict = graph.conflicts[c]
            k = claims.first[conflict.other] if conflict.meeting != Meeting.DIVERGE else NONE
            while k != NONE:
                claim = claims.rows[k]
                k = claim.following
                if claim.ticket and _goes_first(car, conflict, claim, ticket, start_m):
                    one = _keep_clear(car, conflict, claim, start_m, town.gates[number].line_m)
                    need_mps2 = max(need_mps2, one.need_mps2)
                    if one.accel_mps2 < accel_mps2:
                        accel_mps2, other = one.accel_mps2, one.other
        start_m += lane.length_m
    return Yield(accel_mps2, need_mps2, other)


@inner
def _goes_first(car: Car, conflict: Row, claim: Row, ticket: int, start_m: float) -> bool:
    if claim.driver == car.number or claim.at_m > conflict.other_leave_m or start_m + conflict.leave_m < 0.0:
        return False
    enter_m, other_enter_m = start_m + conflict.enter_m, conflict.other_enter_m - claim.at_m
    if claim.ticket == STRANGER_TICKET:
        return _stranger_is_in_the_way(car, conflict, claim, start_m)
    inside, other_inside = enter_m < -1.0, other_enter_m < -1.0
    if inside and other_inside:
        return _is_ahead(conflict, claim, start_m)
    return other_inside if inside != other_inside else claim.ticket < ticket


@inner
def _is_ahead(conflict: Row, claim: Row, start_m: float) -> bool:
    """Whether the other car is nearer to being safely ahead of this one than this one is of it."""
    return claim.at_m + start_m - conflict.lead_m > -(claim.at_m + start_m) - conflict.other_lead_m


@inner
def _stranger_is_in_the_way(car: Car, conflict: Row, claim: Row, start_m: float) -> bool:
    me, enter_m, other_enter_m = car.me, start_m + conflict.enter_m, conflict.other_enter_m - claim.at_m
    if conflict.meeting == Meeting.MERGE and _is_ahead(conflict, claim, start_m):
        return True
    if enter_m < -0.5 or braking_need(me.speed_mps, enter_m + 1.5, 0.0) > _HOPELESS_MPS2:
        return False
    arrives_s = time_to_cover(enter_m, me.speed_mps, car.body.accel_mps2, me.cruise_mps)
    if me.briefed and can_escape(claim.speed_mps, other_enter_m - claim.speed_mps * arrives_s + 2.0, 0.0):
        return False
    leaves_s = time_to_cover(start_m + conflict.leave_m, me.speed_mps, 0.7 * car.body.accel_mps2, 5.0)
    other_arrives_s = time_to_cover(other_enter_m, claim.speed_mps, 2.0, 8.0)
    other_leaves_s = (conflict.other_leave_m - claim.at_m) / claim.speed_mps
    return other_arrives_s < leaves_s + _SPARE_S and arrives_s < other_leaves_s + _SPARE_S


@inner
def _keep_clear(car: Car, conflict: Row, claim: Row, start_m: float, line_m: float) -> Yield:
    """Stop short of the conflict, or follow the other car as if the two lanes were one: whichever asks less."""
    me, enter_m = car.me, start_m + conflict.enter_m
    wait_m, at_line_m = enter_m - 1.2, start_m + line_m - me.half_length_m - 0.5
    if conflict.enter_m < 3.0 and braking_need(me.speed_mps, at_line_m + 1.0, 0.0) < car.body.brake_mps2 + 1.5:
        wait_m = min(wait_m, at_line_m)  # not worth nosing in
    accel_mps2 = approach(me.speed_mps, wait_m, 0.0, car.body.brake_mps2)
    need_mps2 = braking_need(me.speed_mps, enter_m + 0.4, 0.0)
    gap_m = claim.at_m + start_m - conflict.lead_m - max(me.half_length_m + 0.5 * claim.length_m - 5.0, 0.0)
    if gap_m > 0.0:
        accel_mps2 = max(
            accel_mps2, idm_follow(car.body, me.speed_mps, gap_m, claim.speed_mps, car.body.time_gap_s, 0.0)
        )
        need_mps2 = min(need_mps2, braking_need(me.speed_mps, gap_m - 1.0, claim.speed_mps))
    return Yield(accel_mps2, need_mps2, claim.driver)
