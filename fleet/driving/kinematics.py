"""Laws of following and stopping, free of any state."""

import math

from world.compiled import Row, inner

LAG_S = 0.35  # from deciding to brake until the car does
LEADER_BRAKE_MPS2 = 6.0  # what we allow for in the car ahead
FULL_NEED_MPS2 = 12.0  # stands for "all that there is"
_UNEASY_MPS2 = 3.8


@inner
def idm_free(body: Row, speed_mps: float, wish_mps: float) -> float:
    """The Intelligent Driver Model on an open road, with gentle braking above the wished speed."""
    if speed_mps >= wish_mps:
        return max(wish_mps - speed_mps, -body.brake_mps2)
    return body.accel_mps2 * (1.0 - (speed_mps / wish_mps) ** 4)


@inner
def idm_follow(
    body: Row, speed_mps: float, gap_m: float, leader_mps: float, time_gap_s: float, drawn_mps2: float
) -> float:
    """The interaction term of IDM+, whose steady gap is exactly the standstill gap plus the time gap."""
    closing_m = speed_mps * (speed_mps - leader_mps) / (2.0 * math.sqrt(body.accel_mps2 * body.brake_mps2))
    wish_m = body.standstill_gap_m + max(speed_mps * time_gap_s + closing_m, 0.0)
    accel_mps2 = body.accel_mps2 * (1.0 - (wish_m / max(gap_m, 0.1)) ** 2) + drawn_mps2
    need_mps2 = braking_need(speed_mps, gap_m - 1.0, leader_mps)
    # IDM stamps on the brake when someone cuts in, and is late for a queue. People keep just out of trouble.
    return min(max(accel_mps2, -max(body.brake_mps2, need_mps2)), max(4.0 * (_UNEASY_MPS2 - need_mps2), -need_mps2))


@inner
def approach(speed_mps: float, distance_m: float, end_mps: float, brake_mps2: float) -> float:
    """Arrive at a place with a given speed, braking evenly and no earlier than is comfortable."""
    allowed_mps = math.sqrt(end_mps**2 + 2.0 * brake_mps2 * max(distance_m, 0.0))
    if speed_mps >= allowed_mps:
        even_mps2 = (speed_mps**2 - end_mps**2) / (2.0 * max(distance_m, 0.05))
        return -min(even_mps2, brake_mps2 + 2.0 * (speed_mps - allowed_mps))
    return 1.5 * (allowed_mps - speed_mps) - brake_mps2 * speed_mps / allowed_mps


@inner
def braking_need(speed_mps: float, gap_m: float, leader_mps: float) -> float:
    """The even braking that just stops short, if whatever is ahead brakes hard now."""
    room_m = gap_m - speed_mps * LAG_S + max(leader_mps, 0.0) ** 2 * (0.5 / LEADER_BRAKE_MPS2)
    return min(speed_mps**2 / (2.0 * room_m), FULL_NEED_MPS2) if room_m > 0.0 else FULL_NEED_MPS2


@inner
def time_to_cover(distance_m: float, speed_mps: float, accel_mps2: float, top_mps: float) -> float:
    if distance_m <= 0.0:
        return 0.0
    top_mps = max(top_mps, speed_mps, 0.1)
    speeding_up_m = (top_mps**2 - speed_mps**2) / (2.0 * accel_mps2)
    reached_mps = math.sqrt(speed_mps**2 + 2.0 * accel_mps2 * min(distance_m, speeding_up_m))
    return (reached_mps - speed_mps) / accel_mps2 + max(distance_m - speeding_up_m, 0.0) / top_mps


@inner
def can_escape(speed_mps: float, gap_m: float, hazard_mps: float) -> bool:
    """Whether braking at 6 m/s2 after 0.5 s avoids a hazard: the way out that a briefed driver leaves."""
    closing_mps = max(speed_mps - hazard_mps, 0.0)
    return gap_m > 1.5 + 0.6 * closing_mps + closing_mps**2 / 12.0
