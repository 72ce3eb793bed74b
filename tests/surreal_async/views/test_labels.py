from surreal_async.config import load_config
from surreal_async.opening import open_session


async def test_each_car_gets_its_action_on_every_frame_of_a_server(server, tmp_path):
    settings = {"vehicles": 3, "walkers": 2, "llm": "none", "measure_humanness": False, "out": tmp_path / "run"}
    async with open_session(load_config(carla=server.address, draw_actions=True, **settings)) as session:
        drawn, label = [], session.world.label
        session.world.label = lambda *arguments: (label(*arguments), drawn.append(arguments))
        await session.step()
        await session.step()
        assert drawn == [(car, "normal_behavior (default)") for car in sorted(session.cars)] * 2


def test_the_embedded_world_has_no_window_to_draw_in(surreal, small):
    assert "--live" in surreal("run", *small, "--llm", "none", "--set", "draw_actions=true", status=2).stderr
