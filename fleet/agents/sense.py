"""Actions that are plainly wrong in a scene. They screen the coach's advice, and never touch a driver's answer."""

from fleet.agents.words import Topic
from fleet.scene import Action, Bands, Pace

HEEDLESS = (Action.SPEED_UP, Action.MAINTAIN_SPEED)  # they disregard traffic
_NOTHING_IN_THE_WAY = {
    Topic.ROUTE_LANE,
    Topic.SLOW_CAR,
    Topic.FOLLOWING,
    Topic.GREEN_LIGHT,
    Topic.JUNCTION,
    Topic.CLEAR_ROAD,
}
_NOTHING_AHEAD = {Topic.GREEN_LIGHT, Topic.JUNCTION, Topic.CLEAR_ROAD}


def is_needless_stop(topic: Topic, bands: Bands, action: Action) -> bool:
    stays = bands.pace == Pace.STOPPED and action in (Action.MAINTAIN_SPEED, Action.SPEED_DOWN)
    return topic in _NOTHING_IN_THE_WAY and (action == Action.STOP or stays)


def is_senseless(topic: Topic, bands: Bands, action: Action) -> bool:
    if topic in (Topic.RED_LIGHT, Topic.PEDESTRIAN_CLOSE):
        return action != Action.STOP
    if topic in (Topic.STOPPED_CAR, Topic.YELLOW_LIGHT) and action == Action.NORMAL_BEHAVIOR:
        return bands.pace != Pace.STOPPED
    if topic is Topic.CLEAR_ROAD and action == Action.SPEED_DOWN:  # at every answer, so it ends in a crawl
        return bands.pace != Pace.FAST
    if action in HEEDLESS and topic not in _NOTHING_AHEAD:
        return True
    if action == Action.SPEED_UP and bands.pace == Pace.FAST:
        return True
    if action in (Action.LANE_CHANGING_LEFT, Action.LANE_CHANGING_RIGHT):
        return not (bands.left_free if action == Action.LANE_CHANGING_LEFT else bands.right_free)
    return is_needless_stop(topic, bands, action)
