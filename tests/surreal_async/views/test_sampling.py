import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from surreal_async.views.sampling import FINEST_STEP_S, Budget, Span, plan
from surreal_async.views.town import Marking, town_arrays
from world.roads.load import load_roads


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(1, 20_000), st.integers(1, 2_000), st.lists(st.floats(0, 1), max_size=40))
def test_the_frames_of_any_run_fit_the_budget(length_s, actors, incidents):
    sampling = plan(Span(0, length_s), actors / FINEST_STEP_S, 0, [part * length_s for part in incidents], Budget())
    t_s = np.arange(0, length_s, 0.05)
    frames = sum(sampling.keeps(part, part[0] - 0.05).sum() for part in np.array_split(t_s, 20) if len(part))
    assert 0 < frames * actors <= Budget().rows * 1.05


def test_a_short_run_is_kept_whole():
    sampling = plan(Span(0, 120), 400, 5_000_000, [30], Budget())
    assert (sampling.whole, sampling.step_s, sampling.close_ups) == (True, FINEST_STEP_S, [])


def test_a_day_is_shown_in_clips_that_include_its_first_incident_and_its_end():
    sampling = plan(Span(0, 86_400), 5_000, 30 * 10**9, [40_000], Budget())
    assert not sampling.whole
    assert sampling.keeps(np.array([40_000.0, 86_399.0]), 0).all()
    assert sum(to_s - from_s for from_s, to_s in sampling.spans) / 86_400 * 30 * 10**9 <= Budget().decision_bytes


def test_the_drawn_lanes_keep_to_the_real_ones_with_far_fewer_points():
    roads = load_roads("town:2")
    drawn, points = town_arrays(roads), roads.graph.points
    assert len(drawn["lane"]) < len(points) / 2
    assert {Marking.SOLID, Marking.DASHED} <= {*drawn["right"].tolist()}
    assert set(drawn["stop_signal"].tolist()) >= set(range(len(roads.signal_ids)))
    for lane in range(len(roads.graph.lanes)):
        line, real = drawn["points"][drawn["lane"] == lane, :2], points[points["lane"] == lane]
        from_start, piece = np.column_stack([real["x_m"], real["y_m"]])[:, None] - line[:-1], np.diff(line, axis=0)
        along = ((from_start * piece).sum(axis=2) / (piece**2).sum(axis=1)).clip(0, 1)
        assert np.linalg.norm(from_start - along[..., None] * piece, axis=2).min(axis=1).max() < 0.15
