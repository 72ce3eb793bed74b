"""A malformed or stalled client harms no other."""

import copy
import socket
from contextlib import suppress

import carla
import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.world.serving import HOST, take_clock, tick
from world.errors import BadWorldInput
from world.options import ServerOptions
from world.server.batch import CALLS
from world.server.connections import MAX_LIST_LENGTH, MAX_MESSAGE_BYTES
from world.server.serve import serve
from world.server.wire import CLEAR_NOON, TOKEN, WORLD_STREAM, Settings

VECTOR, POSE = [1.0, 0.0, 0.0], [[3000.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
PEDALS = [1.0, 0.0, 0.0, False, False, True, 1]
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=8)
VALUES = st.recursive(SCALARS | st.sampled_from([b"", 0, 1, 1e8, 1e-300]), lambda inner: st.lists(inner, max_size=4))


def request(method, *arguments):
    return msgpack.packb([0, 1, method, [[False], *arguments]])


class Raw:
    def __init__(self, port):
        self.socket = socket.create_connection((HOST, port), 30)
        self._replies = msgpack.Unpacker(self.socket.makefile("rb", buffering=0))

    def call(self, method, *arguments):
        self.socket.sendall(request(method, *arguments))
        return next(self._replies)[3]

    def value(self, method, *arguments):
        ((ok, value),) = self.call(method, *arguments)
        assert ok, value
        return value

    def is_dropped(self):
        with suppress(ConnectionError):
            return self.socket.recv(1) == b""
        return True

    def stream_port(self):
        return TOKEN.unpack(self.value("get_episode_info")[1][0])[1]


def assert_healthy(client):
    sim = client.get_world()
    assert sim.tick() < sim.tick()
    for actor in sim.get_actors().filter("vehicle.*"):
        assert actor.get_location().length() < 1e9 and actor.get_physics_control().wheels
    assert sim.get_weather() and sim.get_settings()


@pytest.mark.parametrize(
    "junk",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\xc1",
        b"\x91" * 5000,
        b"\xdd\xff\xff\xff\xff",
        msgpack.packb([0, 1, "version"]),
        msgpack.packb([0, 1, b"version", []]),
        request("apply_batch", [0] * (MAX_LIST_LENGTH + 1), False),
        request("version", {"a": 1}),
    ],
    ids=["http", "reserved byte", "deep", "huge array", "short", "binary name", "long list", "map"],
)
def test_a_client_that_sends_junk_is_dropped(server, client, junk):
    raw = Raw(server.port)
    raw.socket.sendall(junk)
    assert raw.is_dropped()
    assert_healthy(client)


def test_an_endless_message_is_cut_off(server, client):
    raw = Raw(server.port)
    with pytest.raises(ConnectionError):
        raw.socket.sendall(b"\xdb\xff\xff\xff\xff")
        for _ in range(2 * MAX_MESSAGE_BYTES >> 20):
            raw.socket.sendall(bytes(1 << 20))
    assert_healthy(client)


def test_a_request_may_arrive_a_byte_at_a_time_while_others_are_served(server, sim):
    raw, message = Raw(server.port), request("tick_cue")
    for byte in message[:-1]:
        raw.socket.sendall(bytes([byte]))
        frame = sim.tick()
    raw.socket.sendall(message[-1:])
    assert msgpack.unpackb(raw.socket.recv(100))[3] == [[1, frame + 1]]


def test_a_client_that_never_reads_is_not_served_ahead(server, sim):
    raw, frame = Raw(server.port), sim.tick()
    raw.socket.sendall((request("get_map_data") + request("tick_cue")) * 500)
    tick(sim, 200)
    assert sim.tick() < frame + 200 + 100
    replies = msgpack.Unpacker(raw.socket.makefile("rb", buffering=0), read_size=1 << 20)
    assert len([next(replies)[1] for _ in range(1000)]) == 1000


def test_a_stalled_subscriber_holds_nobody_up_and_gets_the_newest_frame_in_the_end(server, sim):
    with socket.create_connection((HOST, Raw(server.port).stream_port()), 30) as stalled:
        stalled.sendall(WORLD_STREAM.to_bytes(4, "little"))
        tick(sim, 2000)
        last, frames, stream = sim.tick(), [], stalled.makefile("rb")
        while last not in frames:
            message = stream.read(int.from_bytes(stream.read(4), "little"))
            frames.append(int.from_bytes(message[8:16], "little"))
    assert len(frames) < 2000


def test_bad_arguments_are_refused_with_the_methods_name(server):
    ((ok, (reason,)),) = Raw(server.port).call("set_weather_parameters", ["sunny"] * 14)
    assert not ok and reason.startswith("bad arguments to set_weather_parameters")


def test_any_bytes_on_either_port_leave_the_server_running(server, client):
    ports = st.sampled_from([server.port, Raw(server.port).stream_port()])

    @settings(max_examples=300)
    @given(ports, st.sampled_from([b"", request("apply_batch", 0)[:-1]]), st.binary(max_size=60))
    def send(port, start, junk):
        with socket.create_connection((HOST, port), 30) as connection:
            connection.sendall(start + junk)

    send()
    assert_healthy(client)


def sound_calls(raw):
    """A valid call of each shape, with live ids."""
    car = raw.value("spawn_actor", [0, "vehicle.audi.tt", []], POSE)[0]
    walker = raw.value("spawn_actor", [0, "walker.pedestrian.0001", []], [[3009.0, 0.0, 1.0], VECTOR])[0]
    light = WORLD_STREAM + 1
    sensors = [
        [0, f"sensor.other.{name}", [["sensor_tick", 3, "0"]]] for name in ("imu", "gnss", "obstacle", "collision")
    ]
    spawn = [0, [[0, "vehicle.audi.tt", [["role_name", 4, "hero"]]], POSE, [False], 0, "", [[[2, [0, PEDALS]]]]]]
    return [
        *(["spawn_actor_with_parent", sensor, POSE, car, 0, ""] for sensor in sensors),
        *([name, car, VECTOR] for name in CALLS if name.endswith(("velocity", "impulse", "force", "location"))),
        *([name, light, 1] for name in CALLS if name.startswith("set_traffic_light")),
        ["apply_batch", [[spawn], [[2, [car, PEDALS]]], [[18, [car, 8]]], [[6, [car, POSE]]]], True],
        ["apply_control_to_vehicle", car, PEDALS],
        ["apply_ackermann_control_to_vehicle", car, [0.1, 0.1, 5.0, 1.0, 0.0]],
        ["apply_control_to_walker", walker, [VECTOR, 1.0, False]],
        ["apply_physics_control", car, raw.value("get_physics_control", car)],
        ["set_walker_state", walker, POSE, 1.0],
        ["set_actor_transform", car, POSE],
        ["set_vehicle_light_state", car, [8]],
        ["set_episode_settings", msgpack.unpackb(msgpack.packb(Settings(True, fixed_step=(True, 0.05))))],
        ["set_weather_parameters", list(CLEAR_NOON)],
        ["add_traffic_manager_running", [HOST, 8000]],
        ["get_actors_by_id", [car, walker]],
    ]


def test_calls_with_one_part_spoiled_are_answered_and_break_nothing(server, client):
    raw = Raw(server.port)
    calls = sound_calls(raw)

    @settings(max_examples=300)
    @given(st.sampled_from(calls), st.lists(st.integers(0, 20), min_size=6, max_size=6), st.integers(0, 6), VALUES)
    def spoil(call, path, depth, value):
        method, *arguments = copy.deepcopy(call)
        holder, place = [None, arguments], 1
        for step in path[: depth + 1]:
            if isinstance(holder[place], list) and holder[place]:
                holder, place = holder[place], step % len(holder[place])
        holder[place] = value
        assert isinstance(raw.call(method, *arguments), list)
        raw.value("tick_cue")

    @settings(max_examples=150)
    @given(
        st.sampled_from(sorted(set(CALLS) - {"load_new_episode", "copy_opendrive_to_file"})),
        st.lists(VALUES, max_size=3),
    )
    def invent(method, arguments):
        assert isinstance(raw.call(method, *arguments), list)
        raw.value("tick_cue")

    spoil()
    invent()
    assert_healthy(client)


def test_the_box_of_an_actor_that_is_gone_is_empty_and_not_an_error(server):
    assert Raw(server.port).value("get_actor_bounding_box", 4_000_000) == [[0, 0, 0]] * 3


def test_a_client_that_leaves_has_its_cars_and_settings_left_as_they_are(server):
    leaver = take_clock(server.client().get_world())
    leaver.spawn_actor(leaver.get_blueprint_library().find("vehicle.audi.tt"), carla.Transform())
    del leaver
    sim = server.client().get_world()
    sim.tick()
    assert sim.get_settings().synchronous_mode and len(sim.get_actors().filter("vehicle.*")) == 1


def test_a_port_in_use_is_named(server, town):
    with pytest.raises(BadWorldInput, match=f"cannot listen on port {server.port}"):
        serve(town, server.port, ServerOptions(), print)
