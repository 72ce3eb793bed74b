"""A scene in words. Code makes the comparisons, since small models cannot, and the words are the key for reuse."""

from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from fleet.scene import Action, Bands, Ego, Junction, Leader, Pace, Scene, Side, Walker

KMH_PER_MPS = 3.6


class Topic(str, Enum):
    """The one thing in a scene that matters most, in order of urgency. A guideline can be tied to one."""

    PEDESTRIAN_CLOSE = "pedestrian_close"
    RED_LIGHT = "red_light"
    STOPPED_CAR = "stopped_car"
    YELLOW_LIGHT = "yellow_light"
    STOP_SIGN = "stop_sign"
    GIVE_WAY = "give_way"
    CAR_CLOSE = "car_close"
    PEDESTRIAN_FAR = "pedestrian_far"
    RED_LIGHT_FAR = "red_light_far"
    ROUTE_LANE = "route_lane"
    SLOW_CAR = "slow_car"
    FOLLOWING = "following"
    GREEN_LIGHT = "green_light"
    JUNCTION = "junction"
    CLEAR_ROAD = "clear_road"


PHRASES = {
    Topic.PEDESTRIAN_CLOSE: "Pedestrian close ahead.",
    Topic.RED_LIGHT: "Red light close ahead.",
    Topic.STOPPED_CAR: "Stopped car close ahead.",
    Topic.YELLOW_LIGHT: "Yellow light ahead.",
    Topic.STOP_SIGN: "Stop sign ahead.",
    Topic.GIVE_WAY: "Other traffic goes first at the junction.",
    Topic.CAR_CLOSE: "The gap to the moving car in front is short.",
    Topic.PEDESTRIAN_FAR: "Someone is crossing far off.",
    Topic.RED_LIGHT_FAR: "The next signal, at red, is still far off.",
    Topic.ROUTE_LANE: "Your route needs another lane.",
    Topic.SLOW_CAR: "A slower car holds you up.",
    Topic.FOLLOWING: "You follow a car at a safe distance.",
    Topic.GREEN_LIGHT: "Green light.",
    Topic.JUNCTION: "Open junction, you may go.",
    Topic.CLEAR_ROAD: "The road is clear.",
}
PACES = {
    Pace.STOPPED: "You are standing.",
    Pace.SLOW: "You are well below the speed limit.",
    Pace.NORMAL: "You are at the speed limit.",
    Pace.FAST: "You are too fast.",
}
MOVING = "You are moving."
SLOWED = "You have already eased off."
ROOM_AHEAD = "There is room ahead."
FREE_LANES = {Side.LEFT: "The left lane is free.", Side.RIGHT: "The right lane is free."}
NO_FREE_LANE = "No other lane is free."
ROUTES = {Side.LEFT: "Your route needs the left lane.", Side.RIGHT: "Your route needs the right lane."}
EGOS = {
    Ego.NONE: "The ego is not in sight.",
    Ego.AHEAD: "The ego leads you in your lane.",
    Ego.BEHIND: "The ego is on your tail.",
    Ego.LEFT_AHEAD: "The ego is alongside or ahead, one lane to the left.",
    Ego.LEFT_BEHIND: "You are past the ego, which is on your left.",
    Ego.RIGHT_AHEAD: "The ego is alongside or ahead, one lane to the right.",
    Ego.RIGHT_BEHIND: "You are past the ego, which is on your right.",
    Ego.CROSSING: "The ego is about to cross your path.",
}
# A guideline that only names an action, in the words that the compact examples give for it.
ADVICE = {
    Action.NORMAL_BEHAVIOR: "Drive on normally.",
    Action.STOP: "You must stop.",
    Action.MAINTAIN_SPEED: "Maintain your speed.",
    Action.SPEED_UP: "Bring your speed up.",
    Action.SPEED_DOWN: "Bring your speed down.",
    Action.LANE_CHANGING_LEFT: "Move left.",
    Action.LANE_CHANGING_RIGHT: "Move right.",
}

_WALKERS = {Walker.CLOSE: Topic.PEDESTRIAN_CLOSE, Walker.FAR: Topic.PEDESTRIAN_FAR}
_LEADERS = {
    Leader.STOPPED: Topic.STOPPED_CAR,
    Leader.CLOSE: Topic.CAR_CLOSE,
    Leader.SLOWER: Topic.SLOW_CAR,
    Leader.AHEAD: Topic.FOLLOWING,
}
_JUNCTIONS = {
    Junction.RED: Topic.RED_LIGHT,
    Junction.YELLOW: Topic.YELLOW_LIGHT,
    Junction.STOP_SIGN: Topic.STOP_SIGN,
    Junction.GIVE_WAY: Topic.GIVE_WAY,
    Junction.RED_FAR: Topic.RED_LIGHT_FAR,
    Junction.GREEN: Topic.GREEN_LIGHT,
    Junction.CLEAR: Topic.JUNCTION,
}
_ROOM_AHEAD = {Topic.CAR_CLOSE, Topic.PEDESTRIAN_FAR, Topic.RED_LIGHT_FAR, Topic.SLOW_CAR, Topic.FOLLOWING}
_EASE_OFF = {Topic.GIVE_WAY, Topic.CAR_CLOSE, Topic.PEDESTRIAN_FAR}
_PACE_MATTERS = {Topic.FOLLOWING, Topic.GREEN_LIGHT, Topic.JUNCTION, Topic.CLEAR_ROAD}


class Wording(NamedTuple):
    topic: Topic
    compact: str  # the most urgent thing alone
    full: str  # every band


@lru_cache(maxsize=1 << 15)
def wording(bands: Bands, instructed: bool) -> Wording:
    topics = _topics(bands)
    full = [_phrase(topic, bands) for topic in topics if topic is not Topic.ROUTE_LANE] or [PHRASES[Topic.CLEAR_ROAD]]
    full += [ROUTES[bands.route_side]] if bands.route_side else []
    full += [PACES[bands.pace], *_free_lanes(bands)]
    topic = topics[0] if topics else Topic.CLEAR_ROAD
    compact = _gist(topic, bands)
    if instructed:
        full.append(EGOS[bands.ego])
        compact.append(EGOS[bands.ego])
    return Wording(topic, " ".join(compact), " ".join(full))


def _topics(bands: Bands) -> list[Topic]:
    present = {_WALKERS.get(bands.walker), _LEADERS.get(bands.leader), _JUNCTIONS.get(bands.junction)}
    route_lane_free = {Side.LEFT: bands.left_free, Side.RIGHT: bands.right_free}.get(bands.route_side)
    if route_lane_free and bands.pace != Pace.STOPPED:
        present.add(Topic.ROUTE_LANE)
    return [topic for topic in Topic if topic in present]


def _phrase(topic: Topic, bands: Bands) -> str:
    return ROUTES[bands.route_side] if topic is Topic.ROUTE_LANE else PHRASES[topic]


def _free_lanes(bands: Bands) -> list[str]:
    sides = ((Side.LEFT, bands.left_free), (Side.RIGHT, bands.right_free))
    return [FREE_LANES[side] for side, free in sides if free] or [NO_FREE_LANE]


def _gist(topic: Topic, bands: Bands) -> list[str]:
    if bands.pace == Pace.STOPPED and topic in _ROOM_AHEAD:
        return [ROOM_AHEAD, PACES[Pace.STOPPED]]
    if topic is Topic.ROUTE_LANE:
        detail = FREE_LANES[bands.route_side]
    elif topic in _PACE_MATTERS or bands.pace == Pace.STOPPED:
        detail = PACES[bands.pace]
    elif topic in _EASE_OFF and bands.pace == Pace.SLOW:  # or slowing down at each answer would end in a crawl
        detail = SLOWED
    elif topic is Topic.SLOW_CAR:
        # Overtaking is offered only where it cannot cost the driver its turn.
        open_road = bands.junction == Junction.NONE and not bands.route_side
        detail = _free_lanes(bands)[0] if open_road else NO_FREE_LANE
    else:
        detail = MOVING
    return [_phrase(topic, bands), detail]


def figures(scene: Scene) -> str:
    """The atomic parameters, leaving out what is not in sight."""
    parts = [f"speed {scene.speed_mps * KMH_PER_MPS:.0f} km/h", f"limit {scene.limit_mps * KMH_PER_MPS:.0f} km/h"]
    if scene.leader_gap_m is not None:
        parts.append(f"car ahead {scene.leader_gap_m:.0f} m at {(scene.leader_speed_mps or 0) * KMH_PER_MPS:.0f} km/h")
    distances = (
        ("car behind", scene.follower_gap_m),
        ("junction", scene.junction_m),
        ("pedestrian", scene.walker_m),
        ("ego", scene.ego_m),
    )
    parts += [f"{name} {distance_m:.0f} m" for name, distance_m in distances if distance_m is not None]
    parts.append(f"next turn {scene.next_turn.name.lower() if scene.next_turn else 'straight'}")
    return ", ".join(parts)
