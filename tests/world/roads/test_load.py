import gzip
import os
import subprocess
import sys

import carla
import numpy as np
import pytest

from tests.world.roads.sketches import assert_steerable, crossroads, opendrive, road, signal
from world.errors import BadWorldInput
from world.roads import sources
from world.roads.compiler import build_roads
from world.roads.load import compile_roads, load_roads
from world.roads.network import NONE, Sign

TEXT = crossroads([signal(name, 1000001) for name in "wsén"])
OSM = """<osm version="0.6">
<node id="1" lat="48.1" lon="11.498"/><node id="2" lat="48.1" lon="11.5"/><node id="3" lat="48.1" lon="11.502"/>
<node id="4" lat="48.101" lon="11.5"/>
<way id="1"><nd ref="1"/><nd ref="2"/><nd ref="3"/><tag k="highway" v="residential"/></way>
<way id="2"><nd ref="2"/><nd ref="4"/><tag k="highway" v="residential"/></way>
</osm>"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("SURREAL_CACHE", str(folder))
        yield folder / "maps"


def same(a, b):
    return a.signal_ids == b.signal_ids and all(map(np.array_equal, (*a.graph, a.signals), (*b.graph, b.signals)))


def test_a_map_is_compiled_once_and_again_if_its_cache_is_damaged(cache):
    first = compile_roads(TEXT, "first")
    assert same(first, build_roads(TEXT, "direct")) and first.opendrive == TEXT
    path = max(cache.iterdir(), key=os.path.getmtime)
    written = path.stat().st_ino  # a new file replaces the old
    assert compile_roads(TEXT, "second").name == "second" and path.stat().st_ino == written
    path.write_bytes(path.read_bytes()[:5000])
    assert same(compile_roads(TEXT, "third"), first)


def test_a_map_saved_on_windows_and_packed_gives_the_same_roads(cache, tmp_path):
    path = tmp_path / "Mein Städtchen.XODR.GZ"
    path.write_bytes(gzip.compress(TEXT.replace("\n", "\r\n").encode("utf-8-sig")))
    roads = load_roads(path)
    assert roads.name == "Mein Städtchen" and same(roads, build_roads(TEXT, "clean"))


def test_openstreetmap_is_converted_to_scale_and_in_silence(cache, tmp_path, capfd):
    (tmp_path / "corner.osm").write_text(OSM)
    roads = load_roads(tmp_path / "corner.osm")
    assert_steerable(roads)
    assert np.ptp(roads.graph.points["x_m"]) == pytest.approx(298, abs=3)
    assert roads.graph.lanes["is_entry"].sum() == 3
    assert capfd.readouterr() == ("", "")


def test_a_crash_while_compiling_becomes_a_message(cache, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import ctypes; ctypes.string_at(0)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(BadWorldInput, match=r"'fragile'.*crashed"):
        compile_roads(opendrive(road(1)), "fragile")


def test_a_cached_town_needs_no_generator(cache):
    assert_steerable(load_roads("town:2"))
    code = "from world.roads.load import *; load_roads('Town:2'); sys.exit('scenariogeneration' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", f"import sys; {code}"], check=False).returncode == 0


@pytest.mark.parametrize("variable", ["SURREAL_MAPS", "CARLA_ROOT"])
def test_a_name_is_found_in_any_case_and_a_wrong_one_gets_a_hint(variable, tmp_path, monkeypatch):
    (tmp_path / "Maps/OpenDrive").mkdir(parents=True)
    (tmp_path / "Maps/OpenDrive/Town05.xodr").write_text("five")
    monkeypatch.delenv("SURREAL_MAPS", raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    assert {sources.find_source(name) for name in ("town05", "TOWN05_Opt", "Town05.xodr")} == {
        ("Town05", "xodr", "five")
    }
    assert sources.known_names() == ["town", "Town05"]
    with pytest.raises(BadWorldInput, match="nearest names are Town05"):
        load_roads("Town5")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("plain.xodr.gz", b"<OpenDRIVE/>", "cannot be read"),
        ("cut.xodr.gz", gzip.compress(TEXT.encode(), mtime=0)[:200], "cannot be read"),
        ("huge.xodr.gz", gzip.compress(bytes(2**21), mtime=0), "limit of 1 MB"),
        ("wide.xodr", TEXT.encode("utf-16"), "save the file as UTF-8"),
        ("region.osm.pbf", b"", "convert it to XML"),
        ("export.xml", OSM.replace("highway", "railway").encode(), "OpenStreetMap file with a highway"),
        ("bare.xodr", b"<OpenDRIVE/>", "no roads"),
        ("path.osm", OSM.replace("residential", "footway").encode(), "no road for cars"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(name, content, cause, cache, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_MAP_MB", 1)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadWorldInput, match=f"{name}.*{cause}"):
        load_roads(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "cause"), [("town:big", "whole number"), ("no/such.xodr", "no such"), (".", "folder")]
)
def test_a_bad_name_is_refused(name, cause):
    with pytest.raises(BadWorldInput, match=cause):
        load_roads(name)


@pytest.mark.parametrize(
    ("name", "lights", "has_stops", "has_ring"),
    [("Town01", 36, 0, 0), ("Town03", 38, 1, 1), ("Town04", 43, 1, 0), ("Town05", 54, 1, 0), ("Town10HD", 17, 1, 0)],
)
def test_carlas_towns_are_closed_and_agree_with_carla(name, lights, has_stops, has_ring, maps):
    roads = build_roads(sources.find_source(name).text, name)
    lanes, town = roads.graph.lanes, carla.Map(name, roads.opendrive)
    assert_steerable(roads)
    assert lanes["next_count"].all() and lanes["previous_count"].all()
    assert (len(roads.signal_ids), Sign.STOP in lanes["sign"], lanes["roundabout"].any()) == (
        lights,
        has_stops,
        has_ring,
    )
    for mark in town.get_all_landmarks_of_type("1000001"):
        for low, high in mark.get_lane_validities():
            governed = lanes[
                (lanes["road_id"] == mark.road_id) & (low <= lanes["lane_id"]) & (lanes["lane_id"] <= high)
            ]
            assert {roads.signal_ids[i] for i in governed["signal"]} <= {mark.id}
    for x_m, y_m, z_m in roads.graph.points[["x_m", "y_m", "z_m"]][::20].tolist():
        spot = carla.Location(x_m, y_m, z_m)
        assert spot.distance_2d(town.get_waypoint(spot).transform.location) < 2


def test_other_tools_maps_can_be_entered_and_left(maps):
    paths = sorted((maps / "other").glob("*.xodr"))
    assert paths
    for path in paths:
        roads = build_roads(sources.find_source(path).text, path.stem)
        lanes = roads.graph.lanes
        assert_steerable(roads)
        assert lanes["is_entry"].any() == lanes["is_exit"].any()
        assert (lanes["next_count"] > 0).mean() > 0.5
        assert (lanes["signal"] != NONE).any() == ('type="1000001"' in roads.opendrive)
