import shutil
import signal

import orjson
import pyarrow.compute as pc
import pytest

from surreal_async.record.reader import Run
from surreal_async.views.report import write_report
from surreal_async.views.sampling import Budget
from tests.surreal_async.views.browsing import click_car, next_picture, open_viewer, wait_until
from world.roads.town import town_opendrive

HOSTILE = '<img src=x onerror=alert(1)><script>alert(2)<\x1b[31m"&amp;'
SHOWN = HOSTILE.replace("\x1b", "\\u001b")


@pytest.fixture
def copy(reckless_run, tmp_path):
    return shutil.copytree(reckless_run, tmp_path / "run")


def open_report(page, folder, at=""):
    open_viewer(page, f"{(folder / 'report.html').as_uri()}#{at}")


def rows_at(folder, t_s):
    table = Run(folder).trajectories()
    return {
        row["actor_id"]: row for row in table.filter(pc.less(pc.abs(pc.subtract(table["t_s"], t_s)), 0.01)).to_pylist()
    }


def acted_on(folder, outcome):
    """A decision that stays in force for a few frames, and an address within those."""
    applied = [one for one in Run(folder).decisions() if one["tick"] is not None]
    for one in applied:
        soon = (o for o in applied if o["driver_id"] == one["driver_id"] and 0 < o["tick"] - one["tick"] < 10)
        if one["outcome"] == outcome and one["t_s"] > 2 and not any(soon):
            return one, f"t={(one['tick'] + 5) * 0.05}&car={one['driver_id']}"
    raise AssertionError(f"no {outcome} decision")


def exact_prompt(page):
    page.click("text=The exact prompt")
    return wait_until(page, "document.querySelector('aside pre').textContent")


def test_it_opens_with_who_drove_and_says_that_this_was_no_language_model(page, reckless_run):
    open_report(page, reckless_run)
    summary = Run(reckless_run).summary
    assert "not a language model" in page.inner_text(".answer")
    assert f"{summary['overrides']} guard overrides" in page.inner_text(".answer")
    for text in page.locator(".answer, .figures > div:first-child, td:nth-child(7)").all_inner_texts():
        assert "fresh" in text
    assert {"Whose action was in force", "Standstill gap"} <= set(page.locator("h3").all_inner_texts())
    assert "NGSIM" in page.inner_text("main")


def test_scrubbing_puts_every_actor_where_it_was(page, reckless_run):
    open_report(page, reckless_run)
    page.fill("#scrub", "25.01")
    next_picture(page)
    rows, actors = rows_at(reckless_run, 25.0), page.evaluate("viewer.moment.actors")
    assert [actor["id"] for actor in actors] == list(rows)
    for actor in actors:
        row = rows[actor["id"]]
        assert (actor["x"], actor["y"], actor["length"]) == pytest.approx(
            (row["x_m"], row["y_m"], row["length_m"]), abs=0.3
        )
    lights = {one["signal_id"]: one["state"] for one in Run(reckless_run).events("light") if one["t_s"] < 25.01}
    assert [("red", "yellow", "green")[code] for code in page.evaluate("[...viewer.moment.lights]")] == [
        *lights.values()
    ]
    page.click("#play")
    assert wait_until(page, "viewer.moment.t_s > 25.2")


def test_clicking_a_car_shows_its_decision_and_the_exact_prompt(page, reckless_run):
    decision, at = acted_on(reckless_run, "fresh")
    open_report(page, reckless_run, at)
    page.fill("#find", "")
    page.press("#find", "Enter")
    assert wait_until(page, "document.querySelector('aside h3').textContent === 'No car selected'")
    click_car(page, decision["driver_id"])
    panel = page.inner_text("aside")
    for expected in (f"Car {decision['driver_id']}", *(decision[key] for key in ("persona", "words", "explanation"))):
        assert expected in panel
    assert f"It took {decision['timings_ms']['action']:,.0f} ms" in panel
    assert all(words in panel for words, _ in decision["memory"])
    prompt = exact_prompt(page)
    assert prompt.startswith("[system]\n")
    assert f"Scene: {decision['words']}\nFigures: speed {decision['scene']['speed_mps'] * 3.6:.0f} km/h" in prompt


def test_a_reused_answer_shows_the_prompt_that_it_came_from(page, reckless_run):
    decision, at = acted_on(reckless_run, "reused")
    source = next(one for one in Run(reckless_run).decisions() if one.get("request") == decision["reused_from"])
    open_report(page, reckless_run, at)
    question = exact_prompt(page).rpartition("[user]")[2]
    assert f"Figures: speed {source['scene']['speed_mps'] * 3.6:.0f} km/h" in question


def test_a_batch_shows_one_prompt_for_all_its_drivers(page, record):
    folder = record("--vehicles", 8, "--duration", 8, "--rounds", 1, **{"decisions.drivers_per_request": 4})
    first = next(one for one in Run(folder).decisions() if one.get("batch", 0) > 1 and one["tick"])
    open_report(page, folder, f"t={(first['tick'] + 3) * 0.05}&car={first['driver_id']}")
    assert f"Driver {first['batch']}\n" in exact_prompt(page).rpartition("[user]")[2]


def test_jumping_to_an_incident_follows_its_car_and_gives_the_reason(page, reckless_run):
    event = next(Run(reckless_run).events("override"))
    open_report(page, reckless_run)
    page.click("#incidents button.override")
    next_picture(page)
    assert page.evaluate("[viewer.moment.t_s, viewer.selected, viewer.following]") == [
        event["t_s"],
        event["actor_id"],
        True,
    ]
    assert f"Guard overrode {event['action']}: {event['reason'].replace('_', ' ')}" in page.inner_text("aside")


def test_panning_zooming_and_each_colouring_change_the_picture(page, reckless_run):
    open_report(page, reckless_run, "t=20")
    pictures = set()

    def is_new():
        next_picture(page)
        picture = page.evaluate("document.getElementById('map').toDataURL()")
        return picture not in pictures and not pictures.add(picture)

    for name in ("action", "source", "persona", "speed"):
        page.select_option("#colouring", name)
        assert is_new()
    page.drag_and_drop("#map", "#map", source_position={"x": 300, "y": 300}, target_position={"x": 380, "y": 330})
    assert is_new()
    scale = page.evaluate("viewer.camera.scale")
    page.mouse.wheel(0, -100)
    assert wait_until(page, f"viewer.camera.scale > {scale}")


def test_html_and_terminal_escapes_appear_as_text(page, record, tmp_path):
    quoted = orjson.dumps(HOSTILE).decode()
    (town := tmp_path / f"{HOSTILE}.xodr").write_text(town_opendrive(2))
    (tmp_path / "personas.toml").write_text(f"[{quoted}]\nwords = {quoted}")
    (tmp_path / "guidelines.json").write_text(f"[{quoted}]")
    (config := tmp_path / "run.toml").write_text(
        f'[fleet]\npersona_file = "personas.toml"\npersonas = {{{quoted} = 1}}\n'
        '[coach]\nguidelines_file = "guidelines.json"'
    )
    folder = record(config, "--vehicles", 4, "--duration", 8, "--rounds", 1, map=town)
    decisions = [{**one, "explanation": HOSTILE, "situation": HOSTILE} for one in Run(folder).decisions()]
    (folder / "decisions.jsonl").write_bytes(b"".join(orjson.dumps(one) + b"\n" for one in decisions))
    write_report(folder)

    open_report(page, folder, "t=2&car=1")
    page.select_option("#colouring", "persona")
    assert "<img src=x" in exact_prompt(page)
    for place in ("h1", "aside .head .badge", "blockquote", "#key"):
        assert SHOWN in page.text_content(place)
    assert "<img src=x" in page.inner_text("td >> text=alert")
    assert page.locator("img").count() == 0
    assert "\x1b" not in page.inner_text("body")


def test_a_run_without_a_model_claims_no_share(page, record):
    open_report(page, record("--vehicles", 5, "--duration", 5, "--rounds", 1, llm="none"))
    assert page.inner_text(".answer").startswith("Rules, with no model, drove 5 cars for 5 s")
    assert "in charge" not in page.inner_text("main").lower()


def test_a_killed_run_reports_even_without_a_summary(page, start, surreal, small, tmp_path, eventually):
    running = start("run", *small, "--llm", "simulated", "--duration", 600, "--out", "run")
    eventually(lambda: (tmp_path / "run/trajectories/part-0000001.parquet").exists())
    running.end(signal.SIGKILL)
    (tmp_path / "run/summary.json").unlink(missing_ok=True)
    with (tmp_path / "run/decisions.jsonl").open("ab") as file:
        file.write(b'{"driver_id": 3, "t_')
    surreal("report", "run")
    open_report(page, tmp_path / "run")
    assert "across 12 cars" in page.inner_text(".answer")
    assert "killed" in page.inner_text("main")
    assert "left no summary" in page.inner_text("main")


def test_a_run_without_ticks_says_so(page, copy):
    for path in [*copy.glob("trajectories/*"), *copy.glob("*.jsonl"), copy / "summary.json", copy / "guidelines.json"]:
        path.unlink()
    page.goto(write_report(copy).as_uri())
    assert page.inner_text(".answer") == "The run recorded no driving."


def test_a_long_run_is_thinned_out_and_says_so(page, copy):
    whole = (copy / "report.html").stat().st_size
    assert write_report(copy, budget=Budget(rows=2_000, decision_bytes=200_000)).stat().st_size < whole * 0.7
    event = next(Run(copy).events("override"))
    open_report(page, copy, f"t={event['t_s']}&car={event['actor_id']}")
    assert "evenly spread clips" in page.inner_text("main")
    assert "thinned out" in page.inner_text("main")
    assert page.inner_text("blockquote").startswith("The simulated endpoint's rules give speed_up")
    page.select_option("#speed", "16")
    page.click("#play")
    assert wait_until(page, "viewer.moment.t_s > 39.9")


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("run.json", b"{}", "not a run folder"),
        ("run.json", b'{"format_version": 1}', "is damaged"),
        ("events.jsonl", b'{"type": "collision"}\n', "is damaged"),
        ("trajectories/part-0000000.parquet", b"PAR1", "part-0000000.parquet is damaged"),
    ],
)
def test_a_damaged_folder_gets_one_line(surreal, copy, name, content, complaint):
    (copy / name).write_bytes(content)
    (line,) = surreal("report", copy, status=2).stderr.splitlines()
    assert complaint in line
