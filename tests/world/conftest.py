import time

import pytest

from tests.world.serving import QUIET_S, serving, take_clock
from world.roads.load import load_roads


@pytest.fixture(scope="session")
def town():
    return load_roads("town")


@pytest.fixture(scope="session")
def shared_server():
    with serving() as server:
        server.client()
        yield server


@pytest.fixture
def server(shared_server):
    """Free-running, on an empty town."""
    janitor = shared_server.clients[0]
    take_clock(janitor.get_world())
    time.sleep(QUIET_S)
    del shared_server.clients[1:]
    janitor.load_world("town")
    return shared_server


@pytest.fixture
def client(server):
    return server.client()


@pytest.fixture
def sim(client):
    """A `carla.World` in synchronous mode."""
    return take_clock(client.get_world())
