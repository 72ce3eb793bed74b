"""One driver under one brief, beside an ego that keeps its speed whatever happens."""

import pytest

from surreal_async import open_session
from surreal_async.stress.episode import Episode
from surreal_async.stress.loading import load_suite
from tests.surreal_async.stress.scenes import CAR, beside_straight, drives

each_brief = pytest.mark.parametrize(("kind", "start"), [("hard_brake", (40, 0)), ("cut_in", (24, -3.5))])


async def episode_with(kind, start, out, *settings, way_out=True):
    quick = ["llm.provider=simulated", "llm.simulated.latency_s=0", "vehicles=0", "walkers=0", "duration_s=10"]
    suite = load_suite(None, (), [*quick, "fleet.traits.keep_right=0", "fleet.traits.auto_lane_change=0", *settings])
    async with open_session(suite.config_for(1, out)) as session:
        world, script = session.world, drives(15, 8)
        ego = world.spawn_blueprint(CAR, script(0)[0], "hero")
        car = world.spawn_blueprint(CAR, beside_straight(*start))
        world.relocate(car, beside_straight(*start), 8)
        session.adopt(car, "expert")
        briefs = tuple(one.model_copy(update={"way_out": way_out}) for one in suite.briefs if one.kind == kind)
        episode = Episode(session, briefs)
        session.hooks.append(lambda snapshot, _: world.relocate(ego, *script(snapshot.t_s)))
        await session.run()
    return episode.judge()


@each_brief
async def test_the_model_carries_a_brief_out_and_leaves_a_way_out(kind, start, tmp_path):
    judged = await episode_with(kind, start, tmp_path)
    assert judged["attempts"][0]["came_off"]
    contacts = [incident for incident in judged["incidents"] if incident["contact"]]
    assert contacts and all(one["avoidable"] and one["brief"] == kind for one in contacts)


@each_brief
async def test_a_brief_that_the_model_ignores_does_not_come_off(kind, start, tmp_path):
    judged = await episode_with(kind, start, tmp_path, "llm.simulated.settings.always=normal_behavior")
    assert [attempt["came_off"] for attempt in judged["attempts"]] == [False]


@pytest.mark.parametrize("way_out", [True, False])
async def test_a_tailgater_hits_the_ego_only_if_it_need_leave_no_way_out(way_out, tmp_path):
    judged = await episode_with("tailgating", (0, 0), tmp_path, way_out=way_out)
    assert [one["at_fault"] for one in judged["incidents"] if one["contact"]] == ["our_driver"] * (not way_out)
    assert way_out or judged["attempts"][0]["came_off"]
