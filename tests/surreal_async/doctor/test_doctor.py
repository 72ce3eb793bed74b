import re
import socket

import numpy as np
import pytest

from surreal_async import load_config
from surreal_async.doctor.endpoint import examine_endpoints
from surreal_async.doctor.server import check_lane_keeping
from world.embedded.world import EmbeddedWorld
from world.roads.load import load_roads


@pytest.fixture
def dead_port():
    """Ours, and bound, but nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


async def examine(**settings):
    findings = []
    await examine_endpoints(load_config(**settings), findings.append)
    return {finding.name: finding for finding in findings}


def test_a_sound_server_and_endpoint_pass_every_check(surreal, server):
    done = surreal("doctor", "--carla", server.address, "--llm", "simulated", "--set", "decisions.budget_s=100")
    assert re.findall(r"^  ok    (.+?)  ", done.stdout, re.MULTILINE) == [
        *("version", "spawning", "throttle", "brake", "steering", "lane keeping", "lights", "clean-up"),
        *("connection", "answer", "speed"),
    ]


def test_a_dead_server_does_not_hide_a_dead_endpoint(surreal, dead_port):
    model = ["--llm", "openai:any", "--base-url", f"http://127.0.0.1:{dead_port}/v1"]
    done = surreal("doctor", "--carla", f"127.0.0.1:{dead_port}", *model, status=1)
    server, endpoint = re.findall(r"^  FAIL  connection +(.*)", done.stdout, re.MULTILINE)
    assert "no CARLA server" in server and f"{dead_port}/v1" in endpoint


def test_it_must_be_told_what_to_check(surreal):
    assert "--carla" in surreal("doctor", status=2).stderr


async def test_a_slow_model_that_ignores_a_red_light_fails_both_checks_and_its_cost_is_told():
    prices = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 5}
    llm = {
        "provider": "simulated",
        "prices": prices,
        "simulated": {"latency_s": 0.2, "settings": {"always": "speed_up"}},
    }
    found = await examine(llm=llm, decisions={"budget_s": 0.05})
    assert {name for name in found if not found[name].passed} == {"answer", "speed"}
    assert "speed_up" in found["answer"].detail and "$" in found["cost"].detail


async def test_a_reply_with_no_action_is_quoted():
    found = await examine(llm={"provider": "simulated", "simulated": {"latency_s": 0, "settings": {"always": "fly"}}})
    assert not found["answer"].passed and "fly" in found["answer"].detail


@pytest.mark.parametrize(("control", "words"), [("steer", "lane's centre"), ("throttle", "drove only")])
def test_lane_keeping_fails_where_a_control_barely_acts(control, words):
    class Weak(EmbeddedWorld):
        def step(self, controls):
            controls = np.copy(controls)
            controls[control] *= 0.02
            return super().step(controls)

    finding = check_lane_keeping(Weak(load_roads("town:2")))
    assert not finding.passed and words in finding.detail
