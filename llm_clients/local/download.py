"""Fetches a model from the Hugging Face hub, and puts its GGUF file in place in one step."""

import shutil
from pathlib import Path

import huggingface_hub
from filelock import FileLock
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils.tqdm import tqdm

from llm_clients.errors import BadLlmInput, Cause, LlmError
from llm_clients.local.convert import can_convert, convert

_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")
_USUAL_QUANTISATIONS = ("q8_0", "q4_k_m")
_INSTEAD = "or give a GGUF file with --llm local:FILE.gguf, or run without a model with --llm simulated or --llm none"


def download(repo: str, variant: str | None, target: Path) -> None:
    scratch = target.with_suffix(".partial")  # kept after a failure, so that whole files are not fetched twice
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):  # runs that start together fetch once
            if not target.is_file():
                _build(repo, variant, scratch).replace(target)
                shutil.rmtree(scratch)
    except OSError as error:
        raise LlmError(
            Cause.SETUP, f"cannot keep {repo} in {target.parent}: {error.strerror}; set SURREAL_CACHE"
        ) from None


def _build(repo: str, variant: str | None, scratch: Path) -> Path:
    files = _list_files(repo)
    ggufs = [name for name in files if name.endswith(".gguf") and "mmproj" not in name and "-of-0" not in name]
    if ggufs or variant:
        return _fetch(repo, choose_gguf(repo, ggufs, variant), scratch)
    weights = [name for name in files if name.startswith("model") and name.endswith(".safetensors")]
    unsupported = BadLlmInput(
        Cause.SETUP,
        f"{repo} has no GGUF file and is not a SmolLM chat model, which we convert; name a GGUF build of it",
    )
    if not weights or not set(_DESCRIPTIONS) <= set(files):
        raise unsupported
    for name in {*_DESCRIPTIONS, "chat_template.jinja"}.intersection(files):
        _fetch(repo, name, scratch)
    if not can_convert(scratch):
        shutil.rmtree(scratch)
        raise unsupported
    for name in weights:
        _fetch(repo, name, scratch)
    total_bytes = sum((scratch / name).stat().st_size for name in weights)
    with tqdm(desc="Converting", total=total_bytes, unit="B", unit_scale=True, disable=None) as bar:  # type: ignore[no-untyped-call]
        try:
            convert(scratch, scratch / "model.gguf", bar.update)
        except (LookupError, ValueError, FileNotFoundError):
            shutil.rmtree(scratch)
            raise unsupported from None
    return scratch / "model.gguf"


def choose_gguf(repo: str, ggufs: list[str], variant: str | None) -> str:
    for wanted in [variant.lower()] if variant else _USUAL_QUANTISATIONS:
        if matches := [name for name in ggufs if name.lower().endswith((wanted, f"{wanted}.gguf"))]:
            return min(matches, key=len)
    if len(ggufs) == 1 and not variant:
        return ggufs[0]
    choices = ", ".join(ggufs[:8]) or "it has none"
    raise BadLlmInput(Cause.NOT_FOUND, f"name one of the GGUF files of {repo}, as in {repo}/FILE: {choices}")


def _list_files(repo: str) -> list[str]:
    try:
        return [file.rfilename for file in huggingface_hub.model_info(repo, timeout=15).siblings or []]
    except Exception as error:  # the hub's client lets its HTTP library's errors through, and has changed library
        raise _failure(repo, error) from None


def _fetch(repo: str, name: str, scratch: Path) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(repo, name, local_dir=scratch))
    except Exception as error:
        raise _failure(repo, error) from None


def _failure(repo: str, error: Exception) -> LlmError:
    refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404)
    if refused or isinstance(error, HFValidationError):
        return BadLlmInput(Cause.NOT_FOUND, f"the Hugging Face hub has no model {repo}, or it needs HF_TOKEN")
    reason = getattr(error, "strerror", None) or type(error).__name__
    return LlmError(Cause.SETUP, f"{repo} is not cached and cannot be fetched ({reason}): connect once, {_INSTEAD}")
