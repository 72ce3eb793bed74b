"""From an HTTP error, or an error inside a stream, to its cause."""

from collections.abc import AsyncIterable, Mapping
from typing import Any

import orjson

from llm_clients.errors import Cause, LlmError
from llm_clients.limiter import positive_number

LONGEST_ERROR_BYTES = 65_536

_BY_STATUS = {
    401: Cause.AUTH,
    402: Cause.SPEND_LIMIT,
    403: Cause.AUTH,
    404: Cause.NOT_FOUND,
    405: Cause.NOT_FOUND,
    408: Cause.TIMEOUT,
    409: Cause.SERVER,
    413: Cause.TOO_LONG,
    429: Cause.RATE_LIMITED,
    501: Cause.NOT_FOUND,
    503: Cause.OVERLOADED,
    529: Cause.OVERLOADED,
}
# Statuses 400 and 429 each cover several causes, which only the error's code or words tell apart.
_BY_WORDS = {
    Cause.SPEND_LIMIT: ("spend_limit", "insufficient_quota", "billing_error", "api usage limits", "credit balance"),
    Cause.TOO_LONG: ("prompt is too long", "context_length", "context length", "context size", "context window"),
    Cause.REFUSAL: ("content_filter", "content filtering", "invalid_prompt"),
}
_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "exceed_context_size_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "insufficient_quota": 429,
    "overloaded_error": 529,
}


class Rejection(LlmError):
    """A response other than 200, which costs nothing."""

    def __init__(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        try:
            error = orjson.loads(body)
        except orjson.JSONDecodeError:
            error = body.decode(errors="replace")
        cause = _cause(status, error)
        if status < 400:
            words = "a redirect is not followed, as the key would go with it"
        elif status == 401:
            words = "the key was refused"  # the server's own words may quote part of it
        else:
            words = _words(error)
        retry_after_ms = positive_number(headers.get("retry-after-ms"))
        retry_after_s = retry_after_ms / 1000 if retry_after_ms else positive_number(headers.get("retry-after"))
        super().__init__(cause, f"HTTP {status}: {words}", retry_after_s)
        self.headers = headers


async def read_rejection(status: int, headers: Mapping[str, str], chunks: AsyncIterable[bytes]) -> Rejection:
    body = b""
    async for chunk in chunks:
        body += chunk
        if len(body) > LONGEST_ERROR_BYTES:
            break
    return Rejection(status, headers, body)


def error_in_reply(error: Any) -> LlmError:
    """An error that came with status 200: in a stream, or as one result of a batch."""
    fields = error if isinstance(error, dict) else {}
    code = fields.get("code")
    status = code if isinstance(code, int) and code >= 400 else _STATUS_BY_TYPE.get(str(fields.get("type")), 500)
    return LlmError(_cause(status, error), f"error inside the reply: {_words(error)}")


def _cause(status: int, error: Any) -> Cause:
    if status < 400:
        return Cause.NOT_FOUND
    if status in (400, 429):
        text = str(error).lower()
        for cause, phrases in _BY_WORDS.items():
            if any(phrase in text for phrase in phrases):
                return cause
    return _BY_STATUS.get(status, Cause.SERVER if status >= 500 else Cause.BAD_REQUEST)


def _words(error: Any) -> str:
    while isinstance(error, dict) and (inner := error.get("error") or error.get("message") or error.get("detail")):
        error = error.get("message") or inner
    return str(error)
