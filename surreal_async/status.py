"""What the terminal shows: a live status, or plain lines when piped, and the closing summary."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from fleet.text import one_line
from surreal_async.wording import Figures, describe_clock, describe_requests, describe_share, summary_rows

if TYPE_CHECKING:
    from surreal_async.session import Session

LIVE_EVERY_S = 0.5
PLAIN_EVERY_S = 5.0


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that leaves, as `head` does, must not end the run."""
        self.quiet = True
        with suppress(SystemExit):
            super().on_broken_pipe()


console = _Console(markup=False, highlight=False, emoji=False)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)


def say(text: str, style: str | None = None) -> None:
    console.print(one_line(text), style=style, soft_wrap=True)


def show_messages() -> None:
    """Print what the packages log."""
    for package in ("surreal_async", "fleet", "world", "llm_clients"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers, logger.propagate = [_Messages()], False


@contextmanager
def live_status(session: "Session") -> Iterator[None]:
    if not console.is_interactive:
        session.every(PLAIN_EVERY_S, lambda: say(_plain_line(session)))
        yield
        return
    # Rich's own refresh thread would hold the GIL just when a tick is due.
    with Live(console=console, auto_refresh=False, transient=True) as live:
        session.every(LIVE_EVERY_S, lambda: live.update(_panel(session), refresh=True))
        yield


def show_summary(session: "Session") -> None:
    summary = session.summary()
    ticks = summary["ticks"]
    say(f"Ran {summary['sim_s']:.1f} s ({ticks['count']:,} ticks) in {ticks['wall_s']:.1f} s.", "bold")
    for heading, text in [*summary_rows(summary), ("Folder", str(session.folder))]:
        show_row(heading, text)


def show_row(heading: str, text: str) -> None:
    say(f"  {heading:<11}{text}")


def _panel(session: "Session") -> Table:
    summary, start = session.summary(), session.rounds.start
    done_s = session.snapshot.t_s - start.t_s if start else session.config.duration_s
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_row(Text("Progress"), Text(describe_progress(session)))
    table.add_row(Text(""), ProgressBar(session.config.duration_s, done_s, width=40))
    for heading, text in summary_rows(summary):
        table.add_row(Text(heading), Text(text))
    return table


def _plain_line(session: "Session") -> str:
    summary: Figures = session.summary()
    parts = [describe_progress(session), describe_clock(summary), describe_share(summary, session.model)]
    return " | ".join([*parts, f"requests {describe_requests(summary)}"] if session.agents else parts)


def describe_progress(session: "Session") -> str:
    rounds, config = session.rounds, session.config
    if session.ticks == 0:
        return "waiting for the first frame"
    name = f"round {rounds.number}" + (f"/{config.rounds}" if config.rounds else "")
    if rounds.start is None:
        return f"{name} ended" if rounds.over else f"{name} is with the coach"
    return f"{name}, {session.snapshot.t_s - rounds.start.t_s:.0f} of {config.duration_s:g} s"
