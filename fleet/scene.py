"""What a driver perceives when a decision is due, and what it can decide."""

from enum import IntEnum
from typing import NamedTuple


class Action(IntEnum):
    """The paper's seven. Their names in lower case are what models and run folders use."""

    NORMAL_BEHAVIOR = 0
    STOP = 1
    MAINTAIN_SPEED = 2
    SPEED_UP = 3
    SPEED_DOWN = 4
    LANE_CHANGING_LEFT = 5
    LANE_CHANGING_RIGHT = 6


class Source(IntEnum):
    DEFAULT = 0
    FRESH = 1
    REUSED = 2
    HELD = 3


class Pace(IntEnum):
    """Speed against what the limit and the bends allow."""

    STOPPED = 0
    SLOW = 1
    NORMAL = 2
    FAST = 3


class Leader(IntEnum):
    NONE = 0
    AHEAD = 1  # at a safe distance
    SLOWER = 2  # at a safe distance, but holding this driver up or being caught up with
    CLOSE = 3  # moving, and nearer than this driver's gap
    STOPPED = 4  # standing, within stopping range


class Junction(IntEnum):
    """What governs the next junction, once it is near enough to matter."""

    NONE = 0
    CLEAR = 1  # no light, and this driver may go
    GREEN = 2
    YELLOW = 3  # and there is room to stop
    RED_FAR = 4
    RED = 5  # within stopping range
    STOP_SIGN = 6  # not yet stopped for
    GIVE_WAY = 7  # other traffic goes first, or there is no room beyond


class Walker(IntEnum):
    NONE = 0
    FAR = 1
    CLOSE = 2


class Side(IntEnum):
    NONE = 0
    LEFT = 1
    RIGHT = 2


class Ego(IntEnum):
    """Where the stack under test is. Only drivers with an instruction look for it."""

    NONE = 0
    AHEAD = 1
    BEHIND = 2
    LEFT_AHEAD = 3  # in the lane to the left, level or ahead
    LEFT_BEHIND = 4  # in the lane to the left, with room to pull in ahead of it
    RIGHT_AHEAD = 5
    RIGHT_BEHIND = 6
    CROSSING = 7


class Bands(NamedTuple):
    """A scene without its exact figures. A driver is due when this changes."""

    pace: Pace
    leader: Leader
    junction: Junction
    walker: Walker
    left_free: bool
    right_free: bool
    route_side: Side  # the route needs a lane change to this side
    ego: Ego


class Scene(NamedTuple):
    """Distances are from the bumper along the path, and None when nothing is in sight."""

    bands: Bands
    speed_mps: float
    limit_mps: float
    leader_gap_m: float | None
    leader_speed_mps: float | None
    follower_gap_m: float | None
    junction_m: float | None
    next_turn: Side
    walker_m: float | None
    ego_m: float | None


class Observation(NamedTuple):
    """A driver that is due."""

    driver_id: int
    t_s: float
    scene: Scene
    persona: str
    instruction: str
    risk: float  # 0 when calm, 1 when only full braking would do
    scene_changed: bool  # False when only the interval ran out
    ego_distance_m: float  # infinite with no ego
