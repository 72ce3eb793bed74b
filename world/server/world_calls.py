"""Calls about the episode, the map, the lights and Traffic Manager."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from world.compiled import Row
from world.embedded.lights import members_of, restart
from world.server import library
from world.server.calls import Calls
from world.server.simulator import Simulator
from world.server.wire import WORLD_STREAM, Actor, BoundingBox, Id, Refusal, Seconds, Settings, Text, Weather

Port = Annotated[int, Field(ge=0, lt=2**16)]

CALLS = Calls()
CALLS.ignore("draw_debug_shape", "update_lights_state", "update_day_night_cycle", "load_map_layer", "unload_map_layer")


@CALLS.add
def version(simulator: Simulator) -> str:
    return simulator.options.protocol


@CALLS.add
def get_episode_info(simulator: Simulator) -> Any:
    return simulator.episode_id, (simulator.token(WORLD_STREAM),)


@CALLS.add
def get_sensor_token(simulator: Simulator, stream: Id) -> Any:
    if stream not in simulator.streams:
        raise Refusal(f"there is no sensor with stream {stream}")
    if simulator.options.replay_last_frame and stream != WORLD_STREAM:
        simulator.streams[stream].expect_subscriber()
    return (simulator.token(stream),)


@CALLS.add
def get_episode_settings(simulator: Simulator) -> Settings:
    return simulator.settings


@CALLS.add
def set_episode_settings(simulator: Simulator, settings: Settings) -> int:
    simulator.settings = settings._replace(fixed_step=(True, settings.step_s) if settings.step_s > 1e-6 else (False,))
    return simulator.frame


@CALLS.add
def tick_cue(simulator: Simulator) -> int:
    return simulator.step()


@CALLS.add
def get_required_files(simulator: Simulator, folder: Text) -> list[str]:
    return []  # the client would download them into the user's home


@CALLS.add
def query_lights_state(simulator: Simulator, client: Text) -> list[Any]:
    return []  # street lamps


@CALLS.add
def get_map_info(simulator: Simulator) -> Any:
    return f"Carla/Maps/{simulator.episode.world.roads.name}", simulator.episode.spawn_points


@CALLS.add
def get_map_data(simulator: Simulator) -> str:
    return simulator.episode.world.roads.opendrive


@CALLS.add
def get_available_maps(simulator: Simulator) -> list[str]:
    return [f"/Game/Carla/Maps/{name}" for name in simulator.maps.names]


@CALLS.add
def load_new_episode(simulator: Simulator, name: Text, reset_settings: bool, layers: int) -> None:
    simulator.load(simulator.maps.find(name) if name else simulator.episode.world.roads, reset_settings)


@CALLS.add
def copy_opendrive_to_file(simulator: Simulator, opendrive: str, mesh_parameters: Any) -> None:
    simulator.maps.upload(opendrive)


@CALLS.add
def get_actor_definitions(simulator: Simulator) -> list[Any]:
    return library.definitions(simulator.dialect)


@CALLS.add
def get_spectator(simulator: Simulator) -> Actor:
    return simulator.episode.spectator


@CALLS.add
def get_weather_parameters(simulator: Simulator) -> Weather:
    return simulator.weather


@CALLS.add
def set_weather_parameters(simulator: Simulator, weather: Weather) -> None:
    simulator.weather = weather


@CALLS.add
def set_traffic_light_state(simulator: Simulator, light: Id, state: Annotated[int, Field(ge=0, le=4)]) -> None:
    simulator.episode.world.state.cycle.lights[simulator.episode.signal(light)] = state


@CALLS.add
def set_traffic_light_green_time(simulator: Simulator, light: Id, seconds: Seconds) -> None:
    _stage(simulator, light).green_s = seconds


@CALLS.add
def set_traffic_light_yellow_time(simulator: Simulator, light: Id, seconds: Seconds) -> None:
    _stage(simulator, light).yellow_s = seconds


@CALLS.add
def set_traffic_light_red_time(simulator: Simulator, light: Id, seconds: Seconds) -> None:
    _stage(simulator, light).red_s = seconds


@CALLS.add
def freeze_all_traffic_lights(simulator: Simulator, frozen: bool) -> None:
    simulator.episode.world.state.cycle.groups["frozen"] = frozen


@CALLS.add
def reset_traffic_light_group(simulator: Simulator, light: Id) -> None:
    restart(simulator.episode.world.state.cycle, _stage(simulator, light).group)


@CALLS.add
def reset_all_traffic_lights(simulator: Simulator) -> None:
    cycle = simulator.episode.world.state.cycle
    for number in range(len(cycle.groups)):
        restart(cycle, number)


@CALLS.add
def get_group_traffic_lights(simulator: Simulator, light: Id) -> list[int]:
    cycle = simulator.episode.world.state.cycle
    group = cycle.groups[_stage(simulator, light).group]
    return [simulator.episode.light_ids[signal] for signal in members_of(cycle, group.first_stage, group.stage_count)]


@CALLS.add
def get_light_boxes(simulator: Simulator, light: Id) -> list[BoundingBox]:
    return []  # the lamps' housings exist only in a rendered level


@CALLS.add
def is_traffic_manager_running(simulator: Simulator, port: Port) -> bool:
    return port in simulator.traffic_managers


@CALLS.add
def get_traffic_manager_running(simulator: Simulator, port: Port) -> tuple[str, int]:
    return (simulator.traffic_managers[port], port) if port in simulator.traffic_managers else ("", 0)


@CALLS.add
def add_traffic_manager_running(simulator: Simulator, address: tuple[Text, Port]) -> bool:
    host, port = address
    is_new = port not in simulator.traffic_managers
    simulator.traffic_managers.setdefault(port, host)
    return is_new


@CALLS.add
def destroy_traffic_manager(simulator: Simulator, port: Port) -> bool:
    return simulator.traffic_managers.pop(port, None) is not None


def _stage(simulator: Simulator, light: int) -> Row:
    """Timings belong to the stage, so a light shares them with its siblings."""
    cycle = simulator.episode.world.state.cycle
    place = np.flatnonzero(cycle.members == simulator.episode.signal(light))[0]
    return cycle.stages[np.searchsorted(cycle.stages["first_member"], place, side="right") - 1]
