"""An incident as OpenSCENARIO 1.0, the version that ScenarioRunner reads."""

from pathlib import Path
from typing import Any

from surreal_async.stress.incidents import Incident
from surreal_async.stress.tracks import Pair
from world.compiled import Row, Rows
from world.state import Kind

_VERTEX_EVERY = 2  # frames


def write_scenario(path: Path, incident: Incident, pair: Pair) -> None:
    """Both actors follow what they did. Delete the ego's story to put a stack in its place."""
    from scenariogeneration import xosc

    entities, init, start_s = xosc.Entities(), xosc.Init(), float(pair.a[0].t_s)
    board = xosc.StoryBoard(init, _after(xosc, float(pair.a[-1].t_s) - start_s, "stop"))
    at_once = xosc.TransitionDynamics(xosc.DynamicsShapes.step, xosc.DynamicsDimension.time, 0)
    for name, track in (("hero" if incident.involves_ego else "first", pair.a), ("other", pair.b)):
        entities.add_scenario_object(name, _entity(xosc, track[0], name))
        init.add_init_action(name, xosc.TeleportAction(_position(xosc, track[0])))
        init.add_init_action(name, xosc.AbsoluteSpeedAction(round(float(track[0].speed_mps), 3), at_once))
        board.add_story(_story(xosc, name, track))
    title = f"{incident.kind} at {incident.t_s:.1f} s"
    parts = (xosc.ParameterDeclarations(), entities, board, xosc.RoadNetwork("map.xodr"), xosc.Catalog())
    xosc.Scenario(title, "surreal-async", *parts, osc_minor_version=0).write_xml(str(path))


def _story(xosc: Any, name: str, track: Rows) -> Any:
    rows = track[sorted({*range(0, len(track), _VERTEX_EVERY), len(track) - 1})]
    trajectory = xosc.Trajectory(f"{name}_path", False)
    times_s = (rows["t_s"] - rows[0].t_s).round(3).tolist()
    trajectory.add_shape(xosc.Polyline(times_s, [_position(xosc, row) for row in rows]))
    timing = (xosc.ReferenceContext.absolute, 1, 0)
    event = xosc.Event(f"{name}_drives", xosc.Priority.overwrite)
    event.add_action(f"{name}_follows", xosc.FollowTrajectoryAction(trajectory, xosc.FollowingMode.position, *timing))
    event.add_trigger(_after(xosc, 0, "start"))
    group = xosc.ManeuverGroup(f"{name}_group").add_actor(name)
    group.add_maneuver(xosc.Maneuver(f"{name}_maneuver").add_event(event))
    return xosc.Story(f"{name}_story").add_act(
        xosc.Act(f"{name}_act", _after(xosc, 0, "start")).add_maneuver_group(group)
    )


def _after(xosc: Any, t_s: float, point: str) -> Any:
    condition = xosc.SimulationTimeCondition(round(t_s, 3), xosc.Rule.greaterThan)
    return xosc.ValueTrigger(point, 0, xosc.ConditionEdge.none, condition, point)


def _position(xosc: Any, row: Row) -> Any:
    """OpenSCENARIO's frame is right-handed, and CARLA's is not."""
    return xosc.WorldPosition(*(round(float(value), 3) for value in (row.x_m, -row.y_m, row.z_m, -row.yaw_rad)))


def _entity(xosc: Any, row: Row, name: str) -> Any:
    length_m, width_m = round(float(row.length_m), 2), round(float(row.width_m), 2)
    height_m = 1.8 if row.kind == Kind.WALKER else 1.5
    box = xosc.BoundingBox(width_m, length_m, height_m, 0, 0, height_m / 2)
    if row.kind == Kind.WALKER:
        return xosc.Pedestrian(name, 75, xosc.PedestrianCategory.pedestrian, box, model="walker.pedestrian.0001")
    if row.kind == Kind.OTHER:
        return xosc.MiscObject(name, 50, xosc.MiscObjectCategory.obstacle, box)
    front, rear = (xosc.Axle(steer_rad, 0.7, width_m, at * length_m, 0.35) for steer_rad, at in ((1.2, 0.3), (0, -0.3)))
    return xosc.Vehicle("vehicle.lincoln.mkz_2020", xosc.VehicleCategory.car, box, front, rear, 70, 10, 10)
