"""Actions that are plainly wrong in a scene. They screen the coach's advice, and never touch a driver's answer."""

from fleet.agents.words import Topic
from fleet.scene import Action, Bands, Pace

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
    if action in (Action.SPEED_UP, Action.MAINTAIN_SPEED) and topic not in _NOTHING_AHEAD:
        return True
    if action == Action.SPEED_UP and bands.pace == Pace.FAST:
        return True
    if action in (Action.LANE_CHANGING_LEFT, Action.LANE_CHANGING_RIGHT):
        return not (bands.left_free if action == Action.LANE_CHANGING_LEFT else bands.right_free)
    return is_needless_stop(topic, bands, action)
