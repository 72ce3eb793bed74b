import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.errors import BadFleetInput
from fleet.options import FleetOptions
from fleet.personas import load_personas
from fleet.traits import TRAITS

TAXI = '[taxi]\nlike = "aggressive"\nwords = "Vous êtes pressé."\ntime_gap_s = [0.7, 0.1]\nspeed_factor = 1.1\n'


def from_bytes(folder, content):
    (folder / "my personas.toml").write_bytes(content)
    return load_personas(FleetOptions(persona_file=folder / "my personas.toml"))


def test_a_users_persona_builds_on_another(tmp_path):
    personas = from_bytes(tmp_path, TAXI.encode())
    assert personas["taxi"].words == "Vous êtes pressé."
    assert personas["taxi"].traits == {
        **personas["aggressive"].traits,
        "time_gap_s": (0.7, 0.1),
        "speed_factor": (1.1, 0),
    }


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path):
    saved = TAXI.replace("\n", "\r\n").replace("taxi", "Taxi").replace("speed_f", "Speed_F").encode("utf-8-sig")
    assert from_bytes(tmp_path, saved) == from_bytes(tmp_path, TAXI.encode())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[a]\ntime_gap = 1", "did you mean 'time_gap_s'"),
        ("[a]\ntime_gap_s = 'long'", "must be a number"),
        ("[a]\ntime_gap_s = nan", "must be a number"),
        ("[a]\ntime_gap_s = [1, -1]", "standard deviation"),
        ("[a]\nlike = 'expret'", "did you mean 'expert'"),
        ("words = 'hi'", "must be a table"),
        ("[a]\ntime_gap_s = [1, 1e300]", "standard deviation"),
        ("[a]\nword = 'hi'", "did you mean 'words'"),
        ("[a]\n[A]", "set twice"),
        ("['a,b']", "cannot name a persona"),
        ("[a", "not valid TOML"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param(f"[a]\nwords = '{'x' * 5001}'", "at most 5,000", id="long"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, complaint):
    with pytest.raises(BadFleetInput, match=rf"my personas\.toml: .*({complaint})"):
        from_bytes(tmp_path, text.encode())


@given(seed=st.integers(0, 2**32))
def test_drawn_traits_stay_in_bounds(seed):
    for persona in load_personas(FleetOptions()).values():
        drawn = persona.draw(np.random.default_rng(seed))
        assert all(low <= value <= high for value, (low, high) in zip(drawn, TRAITS.values(), strict=True))


def test_draws_have_the_stated_mean_and_spread():
    expert, rng = load_personas(FleetOptions())["expert"], np.random.default_rng(0)
    gaps_m = np.array([expert.draw(rng) for _ in range(2000)])[:, list(TRAITS).index("standstill_gap_m")]
    assert (gaps_m.mean(), gaps_m.std()) == pytest.approx(expert.traits["standstill_gap_m"], rel=0.1)


def test_a_mean_of_nearly_nothing_can_be_drawn_from(tmp_path):
    persona = from_bytes(tmp_path, b"[a]\nlapse_s = [1e-200, 1]")["a"]
    assert np.isfinite(persona.draw(np.random.default_rng(0))).all()
