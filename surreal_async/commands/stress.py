"""surreal stress"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from surreal_async import flags

if TYPE_CHECKING:
    from surreal_async.stress.running import Trial


def command(
    file: Annotated[Path | None, Argument(metavar="SUITE.toml", help="[default: the shipped suite]")] = None,
    map_name: flags.Map = None,
    llm: flags.Llm = None,
    base_url: flags.BaseUrl = None,
    carla: flags.Carla = None,
    follow: Annotated[bool, Option("--follow", help="The stack under test owns the clock.")] = False,
    out: flags.Out = None,
    assignments: flags.Set = None,
    print_suite: Annotated[bool, Option("--print-suite", help="Print the shipped suite, to save and edit.")] = False,
) -> None:
    """Provoke a driving stack, and say who was at fault. Exits with 1 if it misses a threshold."""
    from surreal_async.stress.loading import load_suite
    from surreal_async.stress.options import SHIPPED_SUITE

    if print_suite:
        echo(SHIPPED_SUITE.read_text(encoding="utf-8"), nl=False)
        return
    given = [
        ("map", map_name, "--map"),
        ("llm", llm, "--llm"),
        ("llm.base_url", base_url, "--base-url"),
        ("carla", carla, "--carla"),
        ("follow", follow or None, "--follow"),
        ("out", out, "--out"),
    ]
    suite = load_suite(file, given, assignments or ())

    from surreal_async.signals import run_interruptibly
    from surreal_async.status import show_messages
    from surreal_async.stress.running import Trial

    show_messages()
    trial = Trial(suite, shows_status=True)
    try:
        run_interruptibly(lambda _: trial.run())
    finally:
        passed = bool(trial.finished) and _report(trial)
    raise Exit(0 if passed else 1)


def _report(trial: "Trial") -> bool:
    from surreal_async.status import say
    from surreal_async.stress.report import verdict
    from surreal_async.stress.results import list_incidents

    results = trial.report()
    say(f"Briefs, with drivers on {results['llm']['label']}:", "bold")
    for brief in results["briefs"]:
        came_off = "not judged" if brief["came_off"] is None else f"came off {brief['came_off']}"
        say(f"  {brief['name']:<18}given {brief['given']}, {came_off}, critical events {brief['critical']}")
    for line in list_incidents(results, contacts_only=True):
        say(line)
    for check in results["checks"]:
        say(f"{'ok  ' if check['passed'] else 'FAIL'}  {check['name']}: {check['detail']}")
    say(verdict(results), "bold")
    say(f"Each incident, with its replay: {trial.folder}/stress.html")
    return results["passed"]
