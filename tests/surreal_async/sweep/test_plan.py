"""From a config to its runs, and from their results to tables. No run starts here."""

import csv

import pytest

from fleet.agents.guidelines import Guideline
from fleet.agents.prompts import Prompter
from fleet.agents.words import ADVICE
from fleet.scene import Action
from surreal_async import BadInput
from surreal_async.errors import plain_errors
from surreal_async.sweep.folder import open_folder
from surreal_async.sweep.intervals import change, estimate, t_975
from surreal_async.sweep.messages import Result
from surreal_async.sweep.plan import check_runs, make_plan
from surreal_async.sweep.report import write_results
from surreal_async.sweep.results import group, notes
from tests.fleet.agents.rig import PERSONAS, seen

MODEL = {"provider": "none", "label": "none", "is_language_model": False}


@pytest.fixture
def planned(tmp_path):
    def plan(text, *assignments):
        (tmp_path / "sweep.toml").write_text(text, encoding="utf-8")
        return make_plan(tmp_path / "sweep.toml", (), assignments)

    return plan


def results_of(plan, **figures):
    """Each figure is a list, in the order of the runs."""
    rows = [dict(zip(figures, values, strict=True)) for values in zip(*figures.values(), strict=True)]
    return {job.name: Result(row, MODEL) for job, row in zip(plan.jobs, rows, strict=True)}


def test_every_arm_runs_the_whole_grid_with_every_seed_on_top_of_the_base(planned):
    plan = planned(
        "fleet.careless_walker_share = 0.5\n[sweep]\nseeds = [7, 8]\n"
        'arms = { on = {}, off = { fleet.guard = false } }\n[sweep.grid]\nvehicles = [5, 9]\n"prompt.memory" = [0, 3]'
    )
    runs = [(one.seed, one.fleet.guard, one.vehicles, one.prompt.memory) for _, _, one, _ in plan.jobs]
    assert runs == [(s, g, v, m) for s in (7, 8) for g in (True, False) for v in (5, 9) for m in (0, 3)]
    assert {job.config.fleet.careless_walker_share for job in plan.jobs} == {0.5}
    assert len({job.name for job in plan.jobs}) == 16


def test_a_grid_can_list_models_and_none_gets_anothers_address_or_loses_the_cap(planned):
    plan = planned(
        'llm = { provider = "openai", model = "a", base_url = "http://127.0.0.1:9/v1", max_spend_usd = 0.5 }\n'
        'sweep.grid.llm = ["openai:b:7", "anthropic", "none"]'
    )
    assert [(one.llm.provider, one.llm.model, bool(one.llm.base_url)) for _, _, one, _ in plan.jobs] == [
        ("openai", "b:7", True),
        ("anthropic", None, False),
        ("none", None, False),
    ]
    assert {job.config.llm.max_spend_usd for job in plan.jobs} == {0.5}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sweep.grid.vehicels = [1]", "vehicels.*vehicles"),
        ("sweep.grid.vehicles = 5", "should be a list"),
        ("sweep.grid.vehicles = []", "should be a list"),
        ("sweep.grid.vehicles = [5, 5]", "same value twice"),
        ("sweep.grid.vehicles = [5, -1]", "sweep.grid: vehicles"),
        ("sweep.grid.vehicles = [5, 9000]\nmap = 'town:2'", "9,?000"),
        ("sweep.grid.seed = [1, 2]", "use sweep.seeds"),
        ("sweep.grid.llm.max_spend_usd = [1, 99]", "the sweep as a whole"),
        ("sweep.grid.llm.headers.Key = ['secret']", "put headers in an arm"),
        ("sweep.arms.a.coach.guidelines_file = 'gone.json'", "gone.json"),
        ("sweep.seeds = [1, 1]", "twice"),
        (f"sweep.seeds = {list(range(200))}\nsweep.grid.vehicles = {list(range(200))}", "40,000 runs"),
        ("sweep = { carla_servers = ['127.0.0.1:9'], workers = 2 }", "more workers"),
        ("sweep.references.ghost.collisions = 1", "no such arm"),
        ("rounds = 2\nsweep.skip_rounds = 2", "leaves none"),
        ("rounds = 0", "must end"),
        ("briefs = []", "sweep.stress = true"),
        ("decisions.store = 'answers.json'", "share_answers"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_input_is_refused_in_one_line_before_any_run(planned, text, words):
    with pytest.raises(BadInput, match=rf"\A.*{words}.*\Z"), plain_errors():
        check_runs(planned(text))


def test_an_arm_cannot_overrule_a_flag_except_to_use_no_model(planned):
    with pytest.raises(BadInput, match=r"--set: the sweep varies llm\.provider"):
        planned("sweep.arms.paid.llm = 'anthropic'", "llm.provider=simulated")
    plan = planned("sweep.arms = { model = {}, control = { llm = 'none' } }", "llm.provider=simulated")
    assert [job.config.llm.provider for job in plan.jobs] == ["simulated", "none"]


def test_a_resume_takes_more_seeds_but_refuses_other_settings_or_an_edited_file(planned, tmp_path):
    (tmp_path / "g.json").write_text('["Be kind."]')
    text = "coach.guidelines_file = 'g.json'\nsweep.seeds = [1]"
    with open_folder(tmp_path / "out") as folder:
        folder.save(planned(text).jobs[0], Result({}, MODEL))
        left = folder.load(planned(text, "sweep.seeds=[1,2]", "sweep.workers=3", "llm.max_spend_usd=9").jobs)
        assert [job.config.seed for job in left] == [2]
        with pytest.raises(BadInput, match="other settings"):
            folder.load(planned(text, "vehicles=7").jobs)
        (tmp_path / "g.json").write_text('["Be quick."]')
        with pytest.raises(BadInput, match="other settings"):
            folder.load(planned(text).jobs)
        with pytest.raises(BadInput, match="another sweep is running"), open_folder(tmp_path / "out"):
            pass
    with pytest.raises(BadInput), open_folder(tmp_path):
        pass


def test_each_part_of_the_ablation_leaves_the_prompt_and_nothing_else_differs(repository):
    configs = {job.setting.arm: job.config for job in make_plan(repository / "configs" / "ablation.toml").jobs}
    advice = [Guideline(text=ADVICE[Action.SPEED_UP], when="clear_road"), Guideline(text="Be kind.")]

    def parts(arm):
        prompter = Prompter(configs[arm].prompt, PERSONAS, advice)
        prompt = prompter.single(seen(1), [("", "speed_up")][: prompter.memory_length])
        whole = " ".join([prompt.system, *(text for turn in prompt.examples for text in turn), prompt.question])
        return [words in whole for words in ("Halt for a red light", "Memory", "dvice", "Be kind.")]

    assert [sum(parts(arm)) for arm in ("bare", "safety", "memory", "guidelines", "guard")] == [0, 1, 2, 4, 4]
    assert len({Prompter(one.prompt, PERSONAS).single(seen(1)).examples for one in configs.values()}) == 1
    varied = {"prompt": {"safety_criteria", "memory", "guidelines"}, "fleet": {"guard"}, "llm": {"provider"}}
    assert len({one.model_dump_json(exclude=varied) for one in configs.values()}) == 1
    assert [arm for arm, one in configs.items() if one.fleet.guard] == ["guard"]
    assert {one.decisions.reuse for one in configs.values()} == {"never"}


def test_intervals_agree_with_students_table():
    assert estimate([9.0, 10.0, 14.0]) == pytest.approx((11, 11 - 6.573, 11 + 6.573), abs=0.001)
    assert estimate([0.0, 1.0], most=1.0) == (0.5, 0.0, 1.0)
    assert (estimate([3.0]), estimate([])) == ((3.0, None, None), (None, None, None))
    assert [t_975(freedom) for freedom in (11, 30, 120)] == pytest.approx([2.201, 2.042, 1.980], abs=0.003)
    assert change([10, 20, 40], [5, 10, 20]) == pytest.approx((-0.5, -0.5, -0.5))
    assert change([0, 0], [1, 2]).mean is None


def test_no_collision_is_not_a_rate_of_zero_and_few_are_inconclusive(planned):
    plan = planned("sweep.seeds = [1, 2]\nsweep.arms = { a = {}, b = {} }")
    figures = {"at_fault": [9, 0, 10, 0], "at_fault_per_km": [0.9, 0, 1.0, 0], "vehicle_km": [10] * 4}
    groups = group(plan, results_of(plan, **figures))
    assert groups[1].estimate("at_fault_per_km") == pytest.approx((0, 0, 3.689 / 20), abs=0.001)
    assert groups[1].change_from(groups[0], "at_fault_per_km") == pytest.approx((-1, -1, 3.689 / 19 - 1), abs=0.001)
    assert "inconclusive: a has 19 at fault" in notes(plan, groups)[-1]


def test_hostile_names_and_errors_stay_text(planned, tmp_path):
    hostile = "=cmd|<script>alert(1)</script>[x](y)/../.."
    plan = planned(f"sweep.seeds = [1, 2]\nsweep.arms.'{hostile}' = {{}}")
    with open_folder(tmp_path / "out") as folder:
        folder.save(plan.jobs[0], Result({"mean_speed_kmh": 12.5}, MODEL))
        folder.save(plan.jobs[1], Result({}, {}, f"{hostile}\n\x1b[2J"))
        write_results(plan, folder)
    done, failed = csv.DictReader((folder.path / "results.csv").read_text("utf-8-sig").splitlines())
    assert (done["arm"], done["mean_speed_kmh"], done["status"]) == (f"'{hostile}", "12.5", "complete")
    assert failed["status"] == "failed" and failed["error"].startswith("'=") and failed["error"].isprintable()
    assert "&lt;script&gt;" in (page := (folder.path / "report.html").read_text("utf-8")) and "<script>a" not in page
    assert r"=cmd\|\<script\>alert(1)\</script\>\[x\]" in (folder.path / "results.md").read_text("utf-8")
    assert len(list((folder.path / "results").iterdir())) == 2
