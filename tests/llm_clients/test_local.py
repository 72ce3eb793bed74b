import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from llm_clients.errors import BadLlmInput, Cause, LlmError
from llm_clients.local.convert import can_convert
from llm_clients.local.download import choose_gguf
from llm_clients.local.models import model_file
from llm_clients.options import LlmOptions
from llm_clients.providers import open_endpoint
from llm_clients.types import Prompt
from tests.llm_clients.rules import SCHEMA

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLES = (("Capital of Spain?", '{"city": "Madrid"}'), ("Capital of Italy?", '{"city": "Rome"}'))
CAPITAL = Prompt("Name the city, in JSON.", EXAMPLES, "Capital of France?", SCHEMA, 40)


def find(name, cache, hub_port):
    """The model's path, or the error. In a process of its own, as the hub's client reads its address on import."""
    code = f"import asyncio, llm_clients.local.models as m; print(asyncio.run(m.model_file({name!r})))"
    environment = {"SURREAL_CACHE": str(cache), "HF_HOME": str(cache), "HF_ENDPOINT": f"http://127.0.0.1:{hub_port}"}
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", code], env=environment, cwd=root, capture_output=True, text=True)
    return (done.stdout or done.stderr).splitlines()[-1]


def llama_children():
    pids = [pid for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split()]
    return [int(pid) for pid in pids if "llm_clients.local.server" in Path(f"/proc/{pid}/cmdline").read_text()]


@pytest.mark.local_model
async def test_the_converted_model_knows_things_and_keeps_to_a_schema(connect, monkeypatch):
    async with open_endpoint(LlmOptions(model=SMALLEST, context_tokens=512, threads=1)) as endpoint:
        assert endpoint.info.is_language_model and not endpoint.is_paid
        assert json.loads((await endpoint.check(CAPITAL)).text) == {"city": "Paris"}
        reply = await endpoint.complete(replace(CAPITAL, question="Capital of Japan?"))
        assert json.loads(reply.text) == {"city": "Tokyo"} and reply.trace.usage.cached_tokens > 30
        with pytest.raises(LlmError) as caught:
            await endpoint.complete(replace(CAPITAL, question="word " * 600))
        assert caught.value.cause is Cause.TOO_LONG

        # The same server as a user's own llama.cpp: it wants its key, and drops connections after a stream.
        url = endpoint.wire.access.url.removesuffix("/v1")
        with pytest.raises(BadLlmInput, match="no key was sent"):
            await (await connect("openai", url)).check(CAPITAL)
        monkeypatch.setenv("LLAMA_KEY", endpoint.wire.access.key)
        compatible = await connect("openai", url, api_key_env="LLAMA_KEY", temperature=0)
        for _ in range(3):
            assert "Paris" in (await compatible.complete(CAPITAL)).text


@pytest.mark.local_model
@pytest.mark.skipif(sys.platform != "linux", reason="finds the child in /proc")
async def test_a_killed_model_is_started_again_at_low_priority_and_leaves_nothing_behind():
    async with open_endpoint(LlmOptions(model=SMALLEST, threads=1)) as endpoint:
        [first], url = llama_children(), endpoint.wire.access.url
        os.kill(first, signal.SIGKILL)
        with pytest.raises(LlmError) as caught:
            await endpoint.complete(CAPITAL)
        assert caught.value.transient
        for _ in range(600):
            if endpoint.wire.access.url is not url:
                break
            await asyncio.sleep(0.1)
        assert "Paris" in (await endpoint.ask(CAPITAL)).text
        [second] = llama_children()
        assert os.getpriority(os.PRIO_PROCESS, second) >= 10
    assert llama_children() == []


@pytest.mark.parametrize("name", ["missing.gguf", "models/missing.gguf", "/no/such/file.gguf", "gpt-5", "a b/c"])
async def test_a_name_that_is_no_file_and_no_hub_name_is_refused_at_once(name):
    with pytest.raises(BadLlmInput, match="neither a GGUF file nor a hub name"):
        await model_file(name)


async def test_a_file_that_is_not_a_whole_model_gets_one_line(tmp_path):
    path = tmp_path / "modèle one.gguf"
    for content, words in [(b"<html>", "not a GGUF"), (b"GGUF\x03\0\0\0", "did not start")]:
        path.write_bytes(content)
        with pytest.raises(LlmError, match=words) as caught:
            async with open_endpoint(LlmOptions(model=str(path))):
                pass
        assert "\n" not in str(caught.value)


def test_with_no_network_a_cached_model_is_found_and_another_gets_advice(tmp_path):
    cached = tmp_path / "models" / "huggingfacetb--smollm2-135m-instruct.gguf"
    cached.parent.mkdir()
    cached.write_bytes(b"GGUF")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert find("smollm2-135M-instruct", tmp_path, closed.getsockname()[1]) == str(cached)
        assert "is not cached and cannot be fetched" in find("SmolLM2-360M-Instruct", tmp_path, closed.getsockname()[1])
    assert list(tmp_path.rglob("*.gguf")) == [cached]


def test_a_gguf_is_chosen_by_its_quantisation_or_name():
    files = ["m-F16.gguf", "m-BF16.gguf", "m-Q4_K_M.gguf", "m-Q8_0.gguf"]
    chosen = [choose_gguf("a/b", files, variant) for variant in (None, "q4_k_m", "F16", "m-BF16.gguf")]
    assert chosen == ["m-Q8_0.gguf", "m-Q4_K_M.gguf", "m-F16.gguf", "m-BF16.gguf"]
    with pytest.raises(BadLlmInput, match=r"m-F16\.gguf"):
        choose_gguf("a/b", files, "Q2")


def test_a_family_that_would_convert_wrongly_is_not_converted(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    (tmp_path / "tokenizer.json").write_text('{"pre_tokenizer": {"pretokenizers": [{"type": "Split"}]}}')
    assert not can_convert(tmp_path)


async def test_runs_that_start_together_download_a_hub_gguf_once(stack, tmp_path):
    model, downloads = b"GGUF and weights", []

    async def hub(request):
        if request.path == "/api/models/owner/name":
            return web.json_response({"id": "owner/name", "siblings": [{"rfilename": "name-Q8_0.gguf"}]})
        if not request.path.endswith("/name-Q8_0.gguf"):
            return web.Response(status=404)
        downloads.append(request.method)
        return web.Response(body=model, headers={"etag": '"1"', "x-repo-commit": "0" * 40})

    server = await stack.enter_async_context(RawTestServer(hub))
    names = ["owner/name", "owner/name", "owner/other"]
    found = await asyncio.gather(*(asyncio.to_thread(find, name, tmp_path, server.port) for name in names))
    assert found[0] == found[1] and Path(found[0]).read_bytes() == model
    assert downloads.count("GET") == 1 and not list(tmp_path.rglob("*.partial"))
    assert "has no model owner/other" in found[2]
