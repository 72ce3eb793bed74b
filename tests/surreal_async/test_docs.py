"""The manual's commands and snippets, shrunk, and with the simulated endpoint in the place of every model."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomli
from typer.main import get_command

from fleet.options import FleetOptions
from fleet.personas import load_personas
from surreal_async.cli import build_app
from surreal_async.config import gather
from surreal_async.sweep.options import SweepConfig

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STORED_RUN = Path(__file__).parent / "data" / "format-1"
QUICK = "--llm simulated --set llm.simulated.latency_s=0"
SHRINK = {
    "run": f"{QUICK} --vehicles 4 --duration 1 --rounds 1 --clock lockstep --set measure_humanness=false",
    "stress": f"{QUICK} --set seed=1 --set vehicles=4 --set duration_s=1 --set thresholds.min_ego_km=none "
    "--set thresholds.min_briefs_came_off=none",
    "profile": "--estimate",
    "coach": f"{QUICK} --set llm.simulated.protocol=anthropic",
}
# These take long or need a second client, and have tests of their own. Here only their flags are checked.
ELSEWHERE = re.compile(r"surreal (serve|sweep|doctor (--carla|my\.toml))|--follow")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("surreal ")]


def pages(wanted):
    return pytest.mark.parametrize("page", [page for page in PAGES if wanted(page)], ids=lambda page: page.name)


@pages(commands)
def test_the_commands_run(page, surreal, request, tmp_path):
    shutil.copytree(STORED_RUN, tmp_path / "RUN")
    if page.name == "run-folder.md":  # only the release that made a run replays it
        surreal("run", *SHRINK["run"].split(), "--out", "runs/first")
    if page.name == "coach.md":  # its last command writes the file that an earlier one reads
        shutil.copy(STORED_RUN / "guidelines.json", tmp_path)
    for line in commands(page):
        command, _, saved_as = line.partition(" > ")
        _, name, *arguments = shlex.split(command, comments=True)
        get_command(build_app()).commands[name].make_context(name, list(arguments))
        if ELSEWHERE.search(line):
            continue
        command = re.sub(r"--llm \S+", "--llm simulated", re.sub(r"--base-url \S+", "", command))
        if "--carla" in command:
            command = command.replace("127.0.0.1:2000", request.getfixturevalue("server").address)
        command = command.replace("--out guidelines.json", "--out coached.json")
        done = surreal(*shlex.split(command, comments=True)[1:], *SHRINK.get(name, "").split())
        if saved_as:
            (tmp_path / saved_as.split()[0]).write_text(done.stdout, encoding="utf-8")


@pages(lambda page: page.name != "coach.md" and blocks(page, "toml"))
def test_the_settings_are_accepted(page, tmp_path):
    for block in blocks(page, "toml"):
        (file := tmp_path / "snippet.toml").write_text(block, encoding="utf-8")
        if page.name == "personas.md":
            assert set(tomli.loads(block)) <= set(load_personas(FleetOptions(persona_file=file)))
        else:
            assert gather(SweepConfig, file, (), ()).validate().model_fields_set >= set(tomli.loads(block))


def run_script(script, folder):
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readmes_loop_drives_a_fleet(server, tmp_path):
    (loop,) = blocks(ROOT / "README.md", "python")
    script = f"""import carla
client = carla.Client("127.0.0.1", {server.port})
world = client.get_world()
world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.05))
{loop.replace("range(1200)", "range(20)").replace("vehicles=40", "vehicles=4, llm='simulated'")}
print(traffic.summary()["ticks"]["count"])"""
    assert run_script(script, tmp_path) == "20\n"


def test_the_async_snippet_writes_a_run_that_the_reading_snippets_open(tmp_path):
    script = blocks(ROOT / "docs/api.md", "python")[1] + "\nimport asyncio\nasyncio.run(main())\n"
    script = script.replace('llm="local"', 'llm="none", clock="lockstep", out="runs/first"')
    for name in ("run-folder.md", "humanness.md"):
        script += blocks(ROOT / "docs" / name, "python")[0].replace("runs/my-run", "runs/first")
    sources, status, distances = run_script(script, tmp_path).splitlines()
    assert status == f"complete {sources}" and all(0 < float(word) < 2 for word in distances.split())


@pages(bool)
def test_every_link_leads_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.is_file()
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
