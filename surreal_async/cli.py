"""The `surreal` command. Each module in `commands` that has a `command` function is a subcommand of its name."""

import io
import os
import pkgutil
import signal
import sys
from importlib import import_module

import typer

from surreal_async import commands
from surreal_async.errors import BadInput, SurrealError, as_plain
from surreal_async.shadowing import check_not_shadowed

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # a script's background job starts with SIGINT ignored
        signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows has a code page that lacks most letters
    try:
        status = _dispatch()
    except KeyboardInterrupt:
        status = INTERRUPTED
    if status == INTERRUPTED:
        # All is cleaned up, but a thread may still be compiling, and an ordinary exit would crash or wait for it.
        print("surreal: interrupted", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Real-time CARLA traffic driven by language models.",
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)
    return app


def _dispatch() -> int:
    try:
        check_not_shadowed()
    except ImportError as clash:
        print(f"surreal: {clash}", file=sys.stderr)
        return BAD_INPUT
    try:
        return build_app()(sys.argv[1:] or ["--help"], prog_name="surreal", standalone_mode=False) or 0
    except Exception as caught:
        error = as_plain(caught)
        if hasattr(error, "format_message"):  # a usage error, whose class depends on Typer's version
            return _complain(error.format_message(), BAD_INPUT)
        if isinstance(error, SurrealError | OSError):
            return _complain(str(error), BAD_INPUT if isinstance(error, BadInput) else FAILED)
        raise


def _complain(message: str, status: int) -> int:
    from fleet.text import one_line  # not before the check that a user's own fleet.py does not hide it

    print(f"surreal: {one_line(message)}", file=sys.stderr)
    return status
