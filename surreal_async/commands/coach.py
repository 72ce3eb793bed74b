"""surreal coach"""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from surreal_async import flags


def command(
    run: flags.RunFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The new guidelines, for coach.guidelines_file.")],
    config: Annotated[
        Path | None, Option(metavar="CONFIG.toml", help="Its llm, coach and prompt tables apply.")
    ] = None,
    llm: flags.Llm = None,
    base_url: flags.BaseUrl = None,
    batches: Annotated[bool, Option("--batches", help="Use Anthropic's Message Batches: slow, at half price.")] = False,
    assignments: flags.Set = None,
) -> None:
    """Have the coach review a finished run."""
    from surreal_async.config import compose
    from surreal_async.record.reader import Run
    from surreal_async.review import review
    from surreal_async.signals import run_interruptibly
    from surreal_async.status import show_messages

    settings = compose(config, [("llm", llm, "--llm"), ("llm.base_url", base_url, "--base-url")], assignments or ())
    show_messages()
    run_interruptibly(partial(review, Run(run), settings, out, batches))
