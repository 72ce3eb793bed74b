from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surreal_async import BadInput, Config, load_config
from surreal_async.config import compose, gather, vary
from surreal_async.settings import keys_of

CLEAN = 'vehicles = 7\nclock = "lockstep"\n[llm]\nprovider = "none"\n[fleet]\nguard = false # é\n'


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "my café" / "run.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def test_defaults_are_a_free_real_time_run():
    config = load_config()
    assert (config.vehicles, config.rounds, config.duration_s) == (30, 2, 60)
    assert (config.llm.provider, config.clock, config.fleet.guard) == ("local", "realtime", True)


def test_flags_override_the_file_and_set_overrides_both(saved):
    flags = [("vehicles", 8, "--vehicles"), ("seed", 3, "--seed"), ("clock", None, "--clock")]
    config = compose(saved(CLEAN), flags, ["seed=4", "fleet.personas.novice=1", "decisions.budget_s=1.5"])
    assert (config.vehicles, config.seed, config.clock) == (8, 4, "lockstep")
    assert (config.fleet.guard, config.fleet.personas, config.decisions.budget_s) == (False, {"novice": 1}, 1.5)


def test_set_takes_text_as_the_type_of_its_key():
    faults = 'llm.simulated.faults=[{kind = "HANG", from_s = 2}]'
    config = compose(None, [("llm", "openai:qwen2:0.5b", "--llm")], [faults, "walkers=none", "fleet.guard=off"])
    assert (config.llm.model, config.llm.simulated.faults[0].kind) == ("qwen2:0.5b", "hang")
    assert (config.walkers, config.fleet.guard) == (None, False)
    assert compose(None, (), ["llm.model=3.5"]).llm.model == "3.5"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("lockstep", "LockStep").replace("vehicles", "Vehicles").replace("[llm]", "[LLM]"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, content):
    assert load_config(saved(content)) == load_config(saved(CLEAN))


def test_lists_and_mixes_are_taken_as_people_type_them():
    config = compose(None, (), ["decisions.personas=novice, tired", "models.by_persona.Novice.provider=simulated"])
    assert (config.decisions.personas, list(config.models.by_persona)) == (("novice", "tired"), ["novice"])
    for mix in ("Expert:60%, novice:1", ["expert:60", "novice"], {"EXPERT": 60, "novice": 1}):
        assert load_config(fleet={"personas": mix}).fleet.personas == {"expert": 60, "novice": 1}


def test_paths_are_relative_to_the_file_that_holds_them(saved):
    file = saved('map = "maps/a.xodr"\nout = "o"\n[llm]\nmodel = "m.gguf"\n[coach]\nguidelines_file = "../g.json"')
    config = compose(file, (), ["fleet.persona_file=p.toml"])
    assert (Path(config.map), Path(config.llm.model)) == (file.parent / "maps/a.xodr", file.parent / "m.gguf")
    assert (config.out, config.coach.guidelines_file) == (file.parent / "o", file.parent.parent / "g.json")
    assert config.fleet.persona_file == Path.cwd() / "p.toml"
    assert load_config(saved('map = "Town05"')).map == "Town05"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("vehicels = 3", "vehicels: unknown key; did you mean vehicles?"),
        ("[decisions]\nbudget = 3", "decisions.budget: unknown key; did you mean decisions.budget_s?"),
        ("guard = false", "guard: unknown key; did you mean fleet.guard?"),
        ("[llm]\nvehicles = 3", "llm.vehicles: unknown key; did you mean vehicles?"),
        ('[llm]\nprovider = "antropic"', "did you mean anthropic?"),
        ('[llm.simulated]\nfaults = [{kind = "hung"}]', "did you mean hang?"),
        ('vehicles = "many"', "vehicles: should be a valid integer"),
        ("vehicles = true", "vehicles: should be a number"),
        ("vehicles = -1", "vehicles: should be greater than or equal to 0"),
        ("duration_s = nan", "duration_s: should be"),
        ("vehicles = 1\nVehicles = 2", "vehicles: is set twice"),
        ("fleet = 3", "fleet: should be a table"),
        ('follow = true\nmap = "town"', "follow: a follower drives on the map"),
        ('carla = "2000"', "carla: the server's address should be HOST:PORT"),
        ("vehicles = ", "not valid TOML"),
        (r'map = "C:\Users\me\roads.xodr"', "write a Windows path with /"),
        (r'map = "maps\town.xodr"', "map: holds a control character; write a Windows path with /"),
        ('[fleet]\npersonas = "expert:1,Expert:2"', "'expert' is set twice"),
        ("[decisions]\npersonas = 3", "decisions.personas: should be a list"),
        ("# é".encode("cp1252"), "not UTF-8"),
        pytest.param("#" * 2_000_000, "at most 1 MB", id="huge"),
    ],
)
def test_a_mistake_gets_one_line_with_its_file_and_key(saved, content, complaint):
    with pytest.raises(BadInput) as caught:
        load_config(file := saved(content))
    assert str(caught.value).startswith(f"{file}: ") and complaint in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_bad_flag_is_blamed_and_not_the_file(saved):
    with pytest.raises(BadInput, match=r"^--vehicles: vehicles: "):
        compose(saved(CLEAN), [("vehicles", -3, "--vehicles")])


@pytest.mark.parametrize("key", ["llm.api_key_env", "llm.api_key", "llm.headers", "llm.provider", "llm.base_url"])
def test_a_pasted_key_is_never_echoed(key):
    with pytest.raises(BadInput) as caught:
        compose(None, (), [f"{key}=sk-ant-secret"])
    assert "secret" not in str(caught.value)


def test_the_files_key_and_url_do_not_follow_a_flag_to_another_provider(saved):
    file = saved(
        '[llm]\nprovider = "openai"\nmodel = "m"\nbase_url = "http://127.0.0.1:1/v1"\napi_key_env = "MINE"\n'
        'max_spend_usd = 1\nheaders = { authorization = "secret" }'
    )
    llm = load_config(file, llm="anthropic").llm
    assert (llm.model, llm.base_url, llm.api_key_env, llm.headers, llm.max_spend_usd) == (None, None, None, {}, 1)
    assert load_config(file, llm="openai:other").llm.api_key_env == "MINE"


def test_the_files_prices_are_not_taken_for_another_models(saved):
    prices = "prices = {input_usd_per_mtok = 1, output_usd_per_mtok = 2}"
    file = saved(f'[llm]\nprovider = "openai"\nmodel = "small"\n{prices}')
    with pytest.raises(BadInput, match=r"llm\.prices are those of small"):
        load_config(file, llm="openai:big")
    with pytest.raises(BadInput, match=r"llm\.prices are those of small"):
        vary(gather(Config, file, (), ()), [("llm.model", "big", "grid")], file.parent)
    assert load_config(file, llm="openai:small").llm.prices
    assert compose(file, (), ["llm.model=big", "llm.prices.output_usd_per_mtok=9"]).llm.prices.output_usd_per_mtok == 9


def test_a_follower_runs_until_stopped_unless_told_how_long():
    assert load_config(carla="127.0.0.1", follow=True).rounds == 0
    assert load_config(carla="127.0.0.1", follow=True, rounds=3).rounds == 3


VALUES = st.text(max_size=12) | st.sampled_from(["[]", "{}", "[[1]]", "{a = {}}", "-1", "1e999", "none", "~", "\0"])


@given(st.lists(st.tuples(st.sampled_from(list(keys_of(Config))) | st.text(max_size=8), VALUES), max_size=3))
def test_any_assignment_is_taken_or_refused_plainly(assignments):
    try:
        assert isinstance(compose(None, (), [f"{key}={value}" for key, value in assignments]), Config)
    except BadInput as error:
        assert str(error)


def test_the_manual_lists_every_key(repository):
    manual = (repository / "docs/config.md").read_text(encoding="utf-8")
    names = {key.rpartition(".")[2] for key in keys_of(Config)}
    assert [name for name in sorted(names) if f"`{name}`" not in manual and f"{name}]" not in manual] == []
