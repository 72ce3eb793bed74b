import os
import time

import pytest

from world.cache import KEPT_UNUSED_S, cache_entry
from world.errors import WorldError


def test_a_new_entry_clears_out_only_our_own_disused_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("SURREAL_CACHE", str(tmp_path))
    folder, long_ago_s = tmp_path / "maps", time.time() - KEPT_UNUSED_S - 60
    used, disused, disused_folder, foreign = "a" * 32 + ".npz", "b" * 32 + ".npz", "c" * 16, "Town01.xodr"
    (folder / disused_folder / "inner").mkdir(parents=True)
    for name in (used, disused, disused_folder, foreign):
        (folder / name).touch()
        os.utime(folder / name, (long_ago_s, long_ago_s))
    cache_entry("maps", used)
    assert len(os.listdir(folder)) == 4
    cache_entry("maps", "d" * 32 + ".npz")
    assert set(os.listdir(folder)) == {used, foreign}


def test_a_cache_that_cannot_be_made_says_how_to_move_it(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SURREAL_CACHE", str(tmp_path / "file"))
    with pytest.raises(WorldError, match="set SURREAL_CACHE"):
        cache_entry("maps", "a" * 16)
