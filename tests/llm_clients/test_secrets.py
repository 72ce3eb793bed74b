import pickle
import traceback

import pytest
from pydantic import ValidationError

from llm_clients.access import hosted_access, hosted_prices
from llm_clients.errors import BadLlmInput, Cause, LlmError
from llm_clients.options import FOR_THE_RECORD, LlmOptions, SimulatedOptions
from llm_clients.providers import open_endpoint
from llm_clients.simulated.launch import simulator
from tests.llm_clients.rules import RULES, prompt

KEY = "sk-dummy-0123456789"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "MY_LOGIN"):
        monkeypatch.setenv(name, KEY)


def access(provider, **options):
    """Only works out where a key would go. Nothing is sent."""
    return hosted_access(LlmOptions(provider=provider, model="m", **options))


def test_the_usual_key_goes_to_the_provider_alone(protocol):
    assert access(protocol).key == KEY
    for url in ("https://models.example/v1", f"http://api.{protocol}.com/v1", f"https://api.{protocol}.com.example"):
        assert access(protocol, base_url=url).key == ""
    assert access(protocol, base_url="https://models.example", api_key_env="MY_LOGIN").key == KEY


def test_the_usual_key_goes_to_the_url_that_the_environment_pairs_it_with(protocol, monkeypatch):
    monkeypatch.setenv(f"{protocol.upper()}_BASE_URL", "https://gateway.example/")
    assert (access(protocol).url, access(protocol).key) == ("https://gateway.example", KEY)


def test_a_missing_or_broken_key_is_named(protocol, monkeypatch):
    variable = f"{protocol.upper()}_API_KEY"
    for value in ("", "sk-a\nb"):
        monkeypatch.setenv(variable, value)
        with pytest.raises(BadLlmInput, match=variable):
            access(protocol)
    monkeypatch.setenv(variable, f" {KEY}\r\n")
    assert access(protocol).key == KEY


@pytest.mark.parametrize(
    ("options", "is_refused"),
    [
        ({}, True),
        ({"base_url": "https://models.example", "headers": {"api-key": KEY}}, True),
        ({"prices": {"input_usd_per_mtok": 0, "output_usd_per_mtok": 0}}, False),
        ({"base_url": "http://gpu-box.example:8000/v1"}, False),
    ],
)
def test_an_unknown_hosted_price_is_not_taken_for_free(options, is_refused):
    options = LlmOptions(provider="openai", model="m", **options)
    if is_refused:
        with pytest.raises(BadLlmInput, match=r"llm\.prices"):
            hosted_prices(options, hosted_access(options), None)
    else:
        assert hosted_prices(options, hosted_access(options), None) == options.prices


async def test_a_compatible_server_gets_no_key_unless_its_variable_is_named(canned, connect):
    url, seen = await canned()
    for options in ({}, {"api_key_env": "OPENAI_API_KEY"}):
        with pytest.raises(LlmError):
            await (await connect("openai", url, **options)).complete(prompt())
    assert [headers.get("authorization") for headers, _ in seen] == [None, f"Bearer {KEY}"]


async def test_the_sdk_adds_no_secret_of_its_own_accord(canned, connect, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"x-gateway: {KEY}")
    url, seen = await canned()
    with pytest.raises(LlmError):
        await (await connect("anthropic", url)).complete(prompt())
    assert KEY not in str(seen[0][0])


async def test_a_redirect_is_not_followed(protocol, canned, connect):
    elsewhere, seen = await canned()
    url, _ = await canned(status=307, headers={"location": elsewhere})
    with pytest.raises(BadLlmInput, match="redirect"):
        await (await connect(protocol, url, api_key_env="MY_LOGIN")).check(prompt())
    assert seen == []


async def test_secrets_that_a_server_quotes_stay_out_of_errors(protocol, canned, connect):
    url, seen = await canned(f"bad key {KEY} and team-secret".encode(), status=400)
    endpoint = await connect(protocol, url, api_key_env="MY_LOGIN", headers={"X-Team": "Token team-secret"})
    with pytest.raises(LlmError, match=r"bad key \*\*\* and \*\*\*") as caught:
        await endpoint.check(prompt())
    shown = "".join(traceback.format_exception(caught.value)) + repr(caught.value) + repr(endpoint)
    assert KEY not in shown + repr(endpoint.wire.access) and "team-secret" not in shown
    assert seen[0][0]["x-team"] == "Token team-secret"
    assert pickle.loads(pickle.dumps(caught.value)).cause is Cause.BAD_REQUEST


async def test_a_key_in_the_extra_body_is_sent_but_neither_recorded_nor_quoted(protocol, canned, connect):
    url, seen = await canned(b"cannot use gateway-secret", status=400)
    body = {"auth": [{"key": "gateway-secret"}], "reasoning_effort": "low", "top_k": 3}
    endpoint = await connect(protocol, url, extra_body=body)
    with pytest.raises(LlmError, match=r"cannot use \*\*\*"):
        await endpoint.check(prompt())
    options = endpoint.wire.options
    assert seen[0][1]["auth"] == body["auth"] and "gateway-secret" not in repr(options)
    assert options.model_dump(mode="json", context=FOR_THE_RECORD)["extra_body"] == body | {"auth": [{"key": "***"}]}


async def test_the_check_names_the_variable_of_a_wrong_key(connect):
    async with simulator(SimulatedOptions(latency_s=0), RULES, key="another") as server:
        for protocol in ("openai", "anthropic"):
            with pytest.raises(BadLlmInput, match=r"key was refused \(check MY_LOGIN\)"):
                await (await connect(protocol, server.url, api_key_env="MY_LOGIN")).check(prompt())


async def test_a_child_process_inherits_no_key():
    options = LlmOptions(provider="simulated", api_key_env="MY_LOGIN", simulated={"latency_s": 0})
    async with open_endpoint(options, RULES) as endpoint:
        assert endpoint.wire.access.key == ""
        assert KEY not in (await endpoint.complete(prompt("environment", max_tokens=100_000))).text


def test_options_show_no_secret():
    options = LlmOptions(provider="openai", model="m", headers={"api-key": KEY})
    assert KEY not in f"{options!r} {options.model_dump_json()} {options.model_dump()}"


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": f"https://me:{KEY}@models.example"},
        {"base_url": f"https://models.example/v1?key={KEY}"},
        {"base_url": f"localhost:{KEY}"},
        {"api_key_env": KEY},
        {"api_key": KEY},
        {"headers": {"a": f"{KEY}\r\nb: c"}},
        {"extra_body": {"max_tokens": 10**6}},
        {"provider": "anthropic", "temperature": 0},
        {"provider": "local", "base_url": "http://127.0.0.1:1"},
        {"model": None},
        {"max_spend_usd": float("inf")},
    ],
)
def test_options_that_cannot_work_are_refused_without_quoting_them(options):
    with pytest.raises(ValidationError) as caught:
        LlmOptions(**{"provider": "OpenAI", "model": "m"} | options)
    assert KEY not in str(caught.value)
