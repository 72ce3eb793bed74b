"""The `llm` section of a config. Light to import, and safe to print or record: secrets are masked."""

from collections.abc import Iterable
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SecretStr,
    SerializationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

FOR_THE_RECORD = {"masked": True}  # the `context` of a dump that is written to a file

_NEVER_SECRET = {"type", "effort", "reasoning_effort", "verbosity", "service_tier", "speed", "inference_geo"}


def _masked(value: JsonValue, name: str, found: list[str]) -> JsonValue:
    if isinstance(value, dict):
        return {key: _masked(inner, key, found) for key, inner in value.items()}
    if isinstance(value, list):
        return [_masked(inner, name, found) for inner in value]
    if isinstance(value, str) and name not in _NEVER_SECRET:
        found.append(value)
        return "***"
    return value


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def plain_http_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("must be a URL such as http://127.0.0.1:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("must hold no password or query, as it is recorded; use api_key_env or headers")
    return parts.geturl().rstrip("/")


_AnyCase = BeforeValidator(_folded)

Provider = Annotated[Literal["local", "anthropic", "openai", "simulated", "none"], _AnyCase]
FaultKind = Literal[
    "rate_limited",
    "overloaded",
    "server_error",
    "spend_limit",
    "reset",
    "truncated",
    "endless",
    "stream_error",
    "refusal",
    "fenced",
    "wrong_case",
    "babble",
    "hang",
]


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class Prices(_Options):
    """US dollars per million tokens."""

    input_usd_per_mtok: float = Field(ge=0, description="Prompt tokens that are not cached.")
    output_usd_per_mtok: float = Field(ge=0, description="Reply tokens.")
    cached_usd_per_mtok: float | None = Field(
        default=None, ge=0, description="Cached prompt tokens; the input price if unset."
    )


class Fault(_Options):
    """One way in which the simulated endpoint misbehaves. Its clock starts with the first request after the check."""

    kind: Annotated[FaultKind, _AnyCase] = Field(description="What goes wrong.")
    rate: float = Field(default=1.0, ge=0, le=1, description="Share of requests that it hits.")
    from_s: float = Field(default=0.0, ge=0, description="Wall seconds until it begins.")
    until_s: float | None = Field(default=None, gt=0, description="Wall seconds until it ends; never if unset.")

    @model_validator(mode="after")
    def _ends_after_it_begins(self) -> "Fault":
        if self.until_s is not None and self.until_s <= self.from_s:
            raise ValueError("until_s must be later than from_s")
        return self


class SimulatedOptions(_Options):
    """Rules behind a real HTTP endpoint. It is not a language model."""

    protocol: Annotated[Literal["openai", "anthropic"], _AnyCase] = Field(
        default="openai", description="The client to use."
    )
    latency_s: float = Field(
        default=0.6, ge=0, le=3600, description="Median time from request to the reply's last token."
    )
    latency_sigma: float = Field(
        default=0.0, ge=0, le=3, description="Log-normal spread of the latency; 0 makes it constant."
    )
    streaming_share: float = Field(
        default=0.2, ge=0, le=1, description="Share of the latency from first token to last."
    )
    chunks: int = Field(default=4, ge=1, le=1000, description="Evenly paced pieces in which a reply streams.")
    requests_per_s: float | None = Field(default=None, gt=0, description="Rate limit, beyond which it answers 429.")
    slots: int | None = Field(default=None, ge=1, description="Requests served at once; the rest queue.")
    faults: tuple[Fault, ...] = Field(
        default=(), description="Faults to inject; the first that hits a request applies."
    )
    settings: dict[str, str] = Field(default={}, description="Passed to the rules that write the answers.")
    seed: int = Field(default=0, ge=0, description="Seed of latencies and faults.")


class LlmOptions(_Options):
    provider: Provider = Field(
        default="local", description="What answers: local, anthropic, openai, simulated or none."
    )
    model: str | None = Field(
        default=None, min_length=1, description="Model name; for local, a hub name or a GGUF file."
    )
    base_url: str | None = Field(
        default=None, description="For anthropic, the SDK's base URL; for openai, one ending in /v1."
    )
    api_key_env: str | None = Field(default=None, description="Name of the environment variable that holds the key.")
    requests_per_s: float | None = Field(
        default=None, gt=0, description="Never ask faster; learned from the endpoint too."
    )
    max_concurrency: int | None = Field(
        default=None, ge=1, le=10_000, description="Open requests; by provider if unset."
    )
    max_spend_usd: float = Field(
        default=5.0, gt=0, description="No request is sent that could take the bill beyond this."
    )
    at_spend_cap: Annotated[Literal["stop", "drive_on"], _AnyCase] = Field(
        default="stop", description="At the cap, or if the model is lost for good, end the run or drive on."
    )
    prices: Prices | None = Field(default=None, description="Needed for a hosted model whose price is not built in.")
    max_tokens: int | None = Field(
        default=None, ge=1, le=128_000, description="Token cap of each reply; by prompt if unset."
    )
    temperature: float | None = Field(
        default=None, ge=0, le=2, description="Not for anthropic. Local models default to 0."
    )
    seed: int | None = Field(default=None, ge=0, lt=2**31, description="Sampling seed. Not for anthropic.")
    omit_fields: tuple[str, ...] = Field(
        default=(), description="Request fields to leave out, for servers that reject them."
    )
    extra_body: dict[str, JsonValue] = Field(
        default={}, repr=False, description="Fields added to each request, or put in place of ours."
    )
    headers: dict[str, SecretStr] = Field(
        default={}, description="Headers added to each request. Values are kept secret."
    )
    threads: int | None = Field(
        default=None, ge=1, le=256, description="CPU threads of a local model; by machine if unset."
    )
    context_tokens: int = Field(default=8192, ge=512, le=1_048_576, description="Context of a local model.")
    simulated: SimulatedOptions = Field(default=SimulatedOptions(), description="The simulated endpoint's behaviour.")

    @property
    def body_secrets(self) -> list[str]:
        """The texts in `extra_body` that could be a key, as some gateways take theirs there."""
        found: list[str] = []
        _masked(self.extra_body, "", found)
        return found

    @field_serializer("extra_body")
    def _masked_for_the_record(self, body: dict[str, JsonValue], info: SerializationInfo) -> JsonValue:
        return _masked(body, "", []) if info.context == FOR_THE_RECORD else body

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_http_url(cls, url: str | None) -> str | None:
        return None if url is None else plain_http_url(url)

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not (name.isidentifier() and name == name.upper()):
            raise ValueError("must be the upper-case name of an environment variable, not the key itself")
        return name

    @field_validator("headers")
    @classmethod
    def _fit_in_a_request(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, secret in headers.items():
            text = name + secret.get_secret_value()
            if not (text.isascii() and text.isprintable() and name.replace("-", "").replace("_", "").isalnum()):
                raise ValueError("names and values must be printable ASCII on one line")
        return headers

    @field_validator("extra_body", "omit_fields")
    @classmethod
    def _leaves_our_fields_alone(cls, body: Iterable[str]) -> Iterable[str]:
        """The spending cap and the stream reader rely on these."""
        ours = {"model", "messages", "system", "stream", "n", "max_tokens", "max_completion_tokens"}
        if taken := sorted(ours.intersection(body)):
            raise ValueError(f"cannot change {', '.join(taken)}; llm.model and llm.max_tokens have their own keys")
        return body

    @model_validator(mode="after")
    def _suits_the_provider(self) -> "LlmOptions":
        if self.provider == "openai" and not self.model:
            raise ValueError("the openai provider needs a model, as in --llm openai:MODEL")
        if self.provider in ("local", "simulated") and self.base_url:
            raise ValueError(f"base_url needs the openai or anthropic provider, not {self.provider}")
        if self.provider == "local" and self.prices:
            raise ValueError("a local model has no prices")
        if self.provider == "anthropic" and (self.temperature is not None or self.seed is not None):
            raise ValueError("Anthropic's API takes no temperature or seed")
        return self
