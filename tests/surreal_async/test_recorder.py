import threading
from typing import get_args

import numpy as np
import orjson
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.fleet import LABEL
from fleet.inbox import Input
from surreal_async import BadInput, Run
from surreal_async.record import recorder as recording
from surreal_async.record.folder import claim
from surreal_async.record.inputs import decode_input, encode_input
from world.state import ACTOR, CONTACT, Kind, Light, Snapshot


def frame(number, actors, lights=(Light.RED,)):
    return Snapshot(100 + number, number / 20, 0.05, actors, np.array(lights, np.uint8), np.empty(0, CONTACT))


@pytest.fixture
def recorder(tmp_path):
    return recording.Recorder(claim(tmp_path / "run"), LABEL, ["expert", "débutant"], ["7"])


def test_rows_arrive_with_their_units_and_names(recorder):
    actors, labels = np.zeros(3, ACTOR), np.zeros(3, LABEL)
    actors["id"], actors["kind"], actors["yaw_rad"] = [4, 5, 6], [Kind.VEHICLE, Kind.VEHICLE, Kind.WALKER], np.pi / 2
    actors["vx_mps"], actors["vy_mps"] = 3, -4
    labels[0] = (True, 1, 2, 1, 8)
    for number, light in enumerate([Light.RED, Light.RED, Light.GREEN]):
        recorder.add_tick(number, frame(number, actors[: 3 - number], [light]), labels[: 3 - number])
    recorder.close()
    rows = pd.read_parquet(recorder.folder / "trajectories")
    assert rows.frame.tolist() == [100, 100, 100, 101, 101, 102] and rows.actor_id.tolist() == [4, 5, 6, 4, 5, 4]
    assert (rows.yaw_deg == 90).all() and (rows.speed_mps == 5).all() and rows.kind[2] == "walker"
    assert rows.loc[0, ["action", "source", "persona", "lamps"]].tolist() == ["stop", "reused", "débutant", 8]
    assert not rows.ours[1] and pd.isna(rows.action[1])
    lights = map(orjson.loads, (recorder.folder / "events.jsonl").read_bytes().splitlines())
    assert [(one["tick"], one["signal_id"], one["state"]) for one in lights] == [(0, "7", "red"), (2, "7", "green")]


def test_a_stalled_disk_holds_the_ticks_back_rather_than_filling_memory(recorder, monkeypatch):
    moving, write_part, added = threading.Event(), recording.write_part, []
    monkeypatch.setattr(recording, "write_part", lambda *arguments: moving.wait() and write_part(*arguments))
    actors, labels = np.zeros(20_000, ACTOR), np.zeros(20_000, LABEL)

    def tick_away():
        for number in range(120):
            recorder.add_tick(number, frame(number, actors), labels)
            added.append(number)

    ticker = threading.Thread(target=tick_away)
    ticker.start()
    ticker.join(0.5)
    held_at = len(added)
    moving.set()
    ticker.join()
    recorder.close()
    assert held_at < 90
    assert (
        pd.read_parquet(recorder.folder / "trajectories", columns=["tick"]).tick.value_counts().eq(20_000).sum() == 120
    )


st.register_type_strategy(int, st.integers(0, 2**40))
st.register_type_strategy(float, st.floats(allow_nan=False, allow_infinity=False))


@given(st.one_of(*map(st.from_type, get_args(Input))))
def test_every_input_comes_back_exactly(item):
    assert decode_input(orjson.loads(encode_input(3, item))) == item


def test_a_folder_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(BadInput, match="newer format"):
        Run(tmp_path)
