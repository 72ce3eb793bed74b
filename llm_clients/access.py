"""Where requests go, which key may go with them, and what they cost."""

import os
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from llm_clients.errors import BadLlmInput, Cause
from llm_clients.options import LlmOptions, Prices, plain_http_url

_OWN_URL = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_PRICED_FIELDS = {"speed", "inference_geo", "service_tier", "tools"}  # with these the list price may not hold
LONGEST_MESSAGE = 400


@dataclass
class Access:
    url: str  # changes when a child process is restarted
    key: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    body_secrets: list[str] = field(default_factory=list, repr=False)
    key_advice: str = ""

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def is_own_host(self, provider: str) -> bool:
        return _origin(self.url) == _origin(_OWN_URL[provider])

    def printable(self, text: str) -> str:
        """One short line with no secret and no control character, from text that a server may have written."""
        values = [self.key, *self.headers.values()]
        bare = [value.rpartition(" ")[2] for value in values]  # without "Bearer "
        for secret in sorted({*values, *bare, *self.body_secrets}, key=len, reverse=True):
            if len(secret) >= 4:
                text = text.replace(secret, "***")
        return " ".join("".join(c if c.isprintable() else " " for c in text[:LONGEST_MESSAGE]).split())


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


def hosted_access(options: LlmOptions) -> Access:
    """The provider's usual key goes to its own host, or to the base URL that the environment pairs it with."""
    provider = options.provider
    usual_variable = f"{provider.upper()}_API_KEY"
    usual_url = _url_from_environment(f"{provider.upper()}_BASE_URL") or _OWN_URL[provider]
    headers = {name: secret.get_secret_value() for name, secret in options.headers.items()}
    access = Access(options.base_url or usual_url, headers=headers, body_secrets=options.body_secrets)
    # An OpenAI-compatible server on this machine is somebody else's product; an Anthropic one is a gateway.
    is_gateway = provider == "anthropic" and access.is_loopback
    is_usual = access.is_own_host(provider) or _origin(access.url) == _origin(usual_url) or is_gateway
    variable = options.api_key_env or (usual_variable if is_usual else None)
    if variable is None:
        access.key_advice = "no key was sent; name the variable that holds it with llm.api_key_env"
        return access
    access.key = os.environ.get(variable, "").strip()
    access.key_advice = f"check {variable}"
    if not access.key and (options.api_key_env or access.is_own_host(provider)):
        raise BadLlmInput(Cause.AUTH, f"{provider} needs a key, but the environment variable {variable} is not set")
    if not (access.key.isascii() and access.key.isprintable()):
        raise BadLlmInput(Cause.AUTH, f"{variable} holds a line break or a character that no key has")
    return access


def _url_from_environment(variable: str) -> str | None:
    url = os.environ.get(variable)
    try:
        return plain_http_url(url) if url else None
    except ValueError as error:
        raise BadLlmInput(Cause.SETUP, f"{variable} {error}") from None


def hosted_prices(options: LlmOptions, access: Access, list_prices: Prices | None) -> Prices | None:
    """None is free. A remote endpoint that is given a secret may bill, so it is never assumed to be."""
    prices = options.prices or (None if _PRICED_FIELDS & options.extra_body.keys() else list_prices)
    if prices is None and not access.is_loopback and (access.key or access.headers):
        raise BadLlmInput(
            Cause.SETUP,
            f"the price of {options.model or 'this request'} is not known, so llm.max_spend_usd could not be kept: "
            "set llm.prices.input_usd_per_mtok and llm.prices.output_usd_per_mtok (0 if it is free)",
        )
    return prices
