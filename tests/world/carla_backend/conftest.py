from contextlib import ExitStack, closing

import pytest

from tests.world.serving import HOST
from world.carla_backend.connection import connect
from world.carla_backend.owner import CarlaOwner
from world.options import CarlaOptions


@pytest.fixture
def open_world(server):
    with ExitStack() as worlds:

        def opener(kind=CarlaOwner, *arguments, port=server.port, **options):
            connection = connect(HOST, port, CarlaOptions(**{"timeout_s": 30, **options}))
            return worlds.enter_context(closing(kind(connection, *arguments)))

        yield opener
