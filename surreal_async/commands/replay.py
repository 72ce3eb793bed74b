"""surreal replay"""

from functools import partial

from surreal_async import flags


def command(run: flags.RunFolder, out: flags.Out = None) -> None:
    """Repeat a run exactly from its record, with no model."""
    from surreal_async.record.reader import Run
    from surreal_async.replay import replay
    from surreal_async.signals import run_interruptibly
    from surreal_async.status import show_messages

    show_messages()
    run_interruptibly(partial(replay, Run(run), out))
