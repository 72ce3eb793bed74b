"""surreal report"""

from surreal_async import flags


def command(run: flags.RunFolder) -> None:
    """Rebuild RUN/report.html, also for a run that was interrupted or killed."""
    from surreal_async.status import say
    from surreal_async.views.report import write_report

    say(f"Wrote {write_report(run)}")
