import dataclasses
import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surreal_async.humanness.distance import measure_humanness

LENGTH_M = 4.5


def track(actor_id, t_s, along_m, speed_mps, aside_m=0.0, z_m=0.0, yaw_deg=0.0, kind="vehicle"):
    spot = (along_m + 1j * aside_m) * np.exp(1j * np.radians(yaw_deg))
    columns = {"actor_id": actor_id, "kind": kind, "x_m": spot.real, "y_m": spot.imag, "z_m": z_m}
    columns |= {"t_s": t_s, "yaw_deg": yaw_deg, "speed_mps": speed_mps, "length_m": LENGTH_M}
    return pa.table({name: np.broadcast_to(values, len(t_s)).copy() for name, values in columns.items()})


def save(run, tracks, parts=1):
    table = pa.concat_tables(tracks).sort_by("t_s")
    (run / "trajectories").mkdir(parents=True)
    for part, rows in enumerate(np.array_split(np.arange(len(table)), parts)):
        pq.write_table(table.take(rows), run / "trajectories" / f"part-{part:07}.parquet")
    return run


def platoon(cars=4, seconds=200, step_s=0.05, delay_s=1.2, standstill_m=2.5):
    """Stop-and-go traffic in which each car repeats its leader's motion after a delay (Newell's model)."""
    t_s = np.arange(0, seconds, step_s)
    for car in range(cars):
        speed_mps = np.maximum(0, 3 - 6 * np.cos((t_s - car * delay_s) * 2 * np.pi / 40)) * (t_s > car * delay_s)
        yield track(car, t_s, np.cumsum(speed_mps) * step_s - car * (LENGTH_M + standstill_m), speed_mps)


def pair(gap_m, speed_mps=7.0, yaw_deg=0.0, **leader):
    t_s = np.arange(0, 20, 0.1)
    ahead = track(2, t_s, t_s * speed_mps + gap_m + LENGTH_M, speed_mps, yaw_deg=yaw_deg, **leader)
    return [track(1, t_s, t_s * speed_mps, speed_mps, yaw_deg=yaw_deg), ahead]


def median(feature):
    return np.median(feature.quantiles["ours"])


@pytest.mark.parametrize("step_s", [0.02, 0.04, 0.05, 0.1, 0.2])
def test_known_driving_is_measured_whatever_the_step(tmp_path, step_s):
    result = measure_humanness(save(tmp_path, platoon(step_s=step_s)))
    assert median(result.features["standstill_gap_m"]) == pytest.approx(2.5, abs=0.03)
    assert median(result.features["startup_delay_s"]) == pytest.approx(1.2, abs=0.05)
    assert result.features["startup_delay_s"].samples == 3 * 5
    assert median(result.features["driver_median_time_gap_s"]) == pytest.approx(1.2 + 2.5 / 7.8, abs=0.05)
    assert result.motion["accel_mps2"].p95 == pytest.approx(6 * 2 * np.pi / 40, abs=0.03)
    assert result.motion["accel_mps2"].verdict == "below"
    assert result.mean == pytest.approx(np.mean([feature.distance for feature in result.features.values()]), abs=1e-3)


@given(gap_m=st.floats(1, 41), yaw_deg=st.floats(-180, 180))
def test_a_leader_is_found_at_any_gap_and_heading(tmp_path_factory, gap_m, yaw_deg):
    feature = measure_humanness(save(tmp_path_factory.mktemp("run"), pair(gap_m, yaw_deg=yaw_deg))).features
    assert feature["time_gap_s@5-10"].samples == 200
    assert median(feature["time_gap_s@5-10"]) == pytest.approx(gap_m / 7, abs=0.01)


@pytest.mark.parametrize("leader", [{"aside_m": 1.6}, {"z_m": 5.0}, {"kind": "walker"}])
def test_only_a_vehicle_in_line_and_on_the_same_level_leads(tmp_path, leader):
    assert measure_humanness(save(tmp_path, pair(10, **leader))).features["time_gap_s@5-10"].samples == 0


def test_a_second_more_beyond_all_human_gaps_adds_a_second_in_their_standard_deviations(tmp_path):
    near, far = (measure_humanness(save(tmp_path / f"{gap_s}", pair(gap_s * 7))) for gap_s in (4.9, 5.9))
    near, far = near.features["driver_median_time_gap_s"], far.features["driver_median_time_gap_s"]
    assert far.distance - near.distance == pytest.approx(1 / np.std(far.quantiles["lankershim"]), rel=0.03)
    assert far.distance_i80 - near.distance_i80 == pytest.approx(1 / np.std(far.quantiles["i80"]), rel=0.05)


def test_a_feature_without_data_leaves_no_mean(tmp_path):
    result = measure_humanness(save(tmp_path, pair(10)))
    assert result.features["time_gap_s@5-10"].distance > 0
    assert result.features["standstill_gap_m"].distance is None
    assert result.mean is None
    assert result.mean_i80 is None


def test_a_run_without_trajectories_gives_the_humans_and_their_credit(tmp_path):
    result = json.loads(json.dumps(dataclasses.asdict(measure_humanness(tmp_path)), allow_nan=False))
    assert "NGSIM" in result["credit"]
    for feature in [*result["features"].values(), *result["motion"].values()]:
        assert feature["quantiles"]["ours"] is None
        assert len(feature["quantiles"]["lankershim"]) == len(result["percentiles"])


def test_the_result_does_not_depend_on_where_files_are_cut(tmp_path):
    t_s = np.arange(0, 200, 0.05)[1000:2000]
    tracks = [*platoon(), track(9, t_s, t_s * 3, 3 + np.sin(t_s), aside_m=50)]  # one comes and goes
    assert measure_humanness(save(tmp_path / "a", tracks)) == measure_humanness(save(tmp_path / "b", tracks, parts=37))


def test_memory_does_not_grow_with_the_length_of_a_run(tmp_path):
    peaks = []
    measure_humanness(save(tmp_path / "compiles", pair(10)))
    for minutes in (1, 10):
        run = save(tmp_path / str(len(peaks)), platoon(20, 60 * minutes), parts=3 * minutes)
        tracemalloc.start()
        measure_humanness(run)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
