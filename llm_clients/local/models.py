"""From a model's name to a GGUF file. Once that is cached, no network is needed."""

import asyncio
import os
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path, PurePath

from platformdirs import user_cache_path

from llm_clients.errors import BadLlmInput, Cause

DEFAULT_LOCAL_MODEL = "SmolLM2-360M-Instruct"
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:[:/](\w[\w./-]*))?")


def short_name(model: str) -> str:
    return PurePath(model).name.removesuffix(".gguf")


async def model_file(model: str) -> Path:
    """`model` is a GGUF file, or a hub name: OWNER/NAME, OWNER/NAME:QUANTISATION or OWNER/NAME/FILE.gguf."""
    path = Path(model).expanduser()
    if os.path.isfile(path):
        return _checked(path.resolve())
    if model.lower().startswith("smollm") and "/" not in model and path.suffix.lower() != ".gguf":
        model = f"HuggingFaceTB/{model}"
    match = _HUB_NAME.fullmatch(model)
    # A mistyped path must not be looked up on the hub.
    if not match or match[1].lower().endswith(".gguf") or (path.suffix.lower() == ".gguf" and path.parent.is_dir()):
        raise BadLlmInput(Cause.NOT_FOUND, f"llm.model {model!r} is neither a GGUF file nor a hub name like OWNER/NAME")
    cache = Path(os.environ.get("SURREAL_CACHE") or user_cache_path("surreal-async")).expanduser().resolve()
    target = cache / "models" / (re.sub("[/:]", "--", model.lower()).removesuffix(".gguf") + ".gguf")
    if not target.is_file():
        from llm_clients.local.download import download

        print(f"Fetching {model} into {target.parent} (once only)", file=sys.stderr)
        await _on_daemon_thread(lambda: download(match[1], match[2], target))
    return _checked(target)


def _checked(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            is_gguf = file.read(4) == b"GGUF"
    except OSError as error:
        raise BadLlmInput(Cause.SETUP, f"cannot read {path}: {error.strerror}") from None
    if not is_gguf:
        raise BadLlmInput(Cause.SETUP, f"{path} is not a GGUF model file")
    return path


async def _on_daemon_thread(work: Callable[[], None]) -> None:
    """Unlike a pool's thread, this one does not make Ctrl-C wait for a download to end."""
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    await asyncio.wrap_future(done)
