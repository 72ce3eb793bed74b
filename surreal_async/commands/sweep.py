"""surreal sweep"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surreal_async import flags
from surreal_async.errors import SurrealError


def command(
    file: Annotated[Path, Argument(metavar="CONFIG.toml", help="A config with a [sweep] table.", show_default=False)],
    llm: flags.Llm = None,
    workers: Annotated[int | None, Option(metavar="N", help="Runs at once. [default: one for each CPU]")] = None,
    ray: Annotated[str | None, Option(metavar="HOST:PORT|auto", help="Run on this Ray cluster.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder, or a sweep's to resume. [default: one under runs/]")
    ] = None,
    assignments: flags.Set = None,
) -> None:
    """Run a grid of settings and seeds, and compare them."""
    from surreal_async.signals import run_interruptibly
    from surreal_async.status import say, show_messages
    from surreal_async.sweep.folder import open_folder
    from surreal_async.sweep.plan import check_runs, make_plan
    from surreal_async.sweep.report import describe_progress, write_results
    from surreal_async.sweep.runner import Runner

    given = [("llm", llm, "--llm"), ("sweep.workers", workers, "--workers"), ("sweep.ray", ray, "--ray")]
    plan = make_plan(file, [*given, ("out", out, "--out")], assignments or ())
    show_messages()
    check_runs(plan)
    with open_folder(plan.config.out) as folder:
        jobs = folder.load(plan.jobs)
        try:
            if jobs:
                run_interruptibly(lambda _: Runner(plan, folder, jobs).run())
        finally:
            write_results(plan, folder)
            say(f"{describe_progress(plan, folder.results)} See {folder.path / 'report.html'}", "bold")
    if errors := [result.error for result in folder.results.values() if result.error]:
        raise SurrealError(f"{errors[0]} (--out {folder.path} tries the failed runs again)")
