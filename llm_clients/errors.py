"""What can go wrong with a model endpoint. Each message is one line that names the cause, and holds no secret."""

from enum import Enum


class Cause(str, Enum):
    RATE_LIMITED = "rate_limited"
    OVERLOADED = "overloaded"
    SERVER = "server"
    CONNECTION = "connection"
    TIMEOUT = "timeout"
    TRUNCATED = "truncated"  # the stream ended before the reply did
    MALFORMED = "malformed"  # not the protocol that was expected
    REFUSAL = "refusal"
    TOO_LONG = "too_long"  # the reply hit its token cap or size limit, or the prompt does not fit the context
    SPEND_CAP = "spend_cap"  # our own llm.max_spend_usd
    SPEND_LIMIT = "spend_limit"  # the provider's limit on the account
    AUTH = "auth"
    NOT_FOUND = "not_found"  # wrong URL or model
    BAD_REQUEST = "bad_request"
    SETUP = "setup"  # the endpoint could not be opened


_FATAL = {Cause.SPEND_CAP, Cause.SPEND_LIMIT, Cause.AUTH, Cause.NOT_FOUND, Cause.BAD_REQUEST, Cause.SETUP}
_TRANSIENT = {Cause.RATE_LIMITED, Cause.OVERLOADED, Cause.SERVER, Cause.CONNECTION, Cause.TIMEOUT, Cause.TRUNCATED}


class LlmError(Exception):
    """A request failed, or an endpoint could not be opened."""

    def __init__(self, cause: Cause, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(cause, message, retry_after_s)
        self.cause = cause
        self.message = message
        self.retry_after_s = retry_after_s

    def __str__(self) -> str:
        return self.message

    @property
    def fatal(self) -> bool:
        """Asking again will not help until somebody changes something."""
        return self.cause in _FATAL

    @property
    def transient(self) -> bool:
        """The endpoint is at fault and may recover: back off. Neither this nor fatal means one bad reply."""
        return self.cause in _TRANSIENT


class BadLlmInput(LlmError, ValueError):
    """The options cannot work: a wrong or missing key, URL, model or price."""
