"""A driver's body: the numbers through which a persona acts on the controller."""

from typing import NamedTuple

from world.compiled import record


class Trait(NamedTuple):
    low: float
    high: float


TRAITS = {
    "speed_factor": Trait(0.1, 3.0),  # cruising speed over the limit
    "speed_kmh": Trait(0.0, 200.0),  # a fixed cruising speed instead; 0 is off
    "time_gap_s": Trait(0.3, 5.0),
    "standstill_gap_m": Trait(1.0, 50.0),
    "accel_mps2": Trait(0.3, 4.5),
    "brake_mps2": Trait(0.8, 4.0),  # comfortable braking
    "bend_mps2": Trait(0.8, 4.0),  # comfortable sideways acceleration
    "reaction_s": Trait(0.0, 3.0),  # before moving off
    "lane_offset_m": Trait(-1.5, 1.5),  # to the right of the lane's centre, as far as the lane allows
    "accept_gap_s": Trait(0.0, 6.0),  # time to spare when crossing or joining traffic
    "auto_lane_change": Trait(0.0, 1.0),  # chance each second of taking a faster lane
    "keep_right": Trait(0.0, 1.0),  # chance each second of returning to the slow lane
    "random_left_change": Trait(0.0, 1.0),  # chance each second
    "random_right_change": Trait(0.0, 1.0),
    "ignore_lights": Trait(0.0, 1.0),  # chance at each junction
    "ignore_signs": Trait(0.0, 1.0),  # chance at each junction of neither stopping nor giving way
    "ignore_vehicles": Trait(0.0, 1.0),  # chance each second
    "ignore_walkers": Trait(0.0, 1.0),
    "lapses_per_min": Trait(0.0, 30.0),  # spells of not looking at the road
    "lapse_s": Trait(0.0, 10.0),
    "gap_error": Trait(-0.5, 1.0),  # gaps seem this share longer than they are
    "guarded": Trait(0.0, 1.0),  # 0 switches the guard off for this driver
    "lamps": Trait(0.0, 1.0),  # 0 leaves all lamps off
}

BODY = record(**dict.fromkeys(TRAITS, "f8"))
