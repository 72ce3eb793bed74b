"""The server's side of OpenAI chat completions."""

from collections.abc import Mapping
from typing import Any

import orjson

from llm_clients.simulated.dialect import Answer, Asked, Dialect, Refused, prompt_from, require, subschemas, text_of

_FINISH = {"done": "stop", "token_cap": "length", "refusal": "stop"}


class OpenAiDialect(Dialect):
    request_id_header = "x-request-id"
    limit_header = "x-ratelimit-{}-requests"
    bills_cache_writes = False

    def read(self, body: Any, headers: Mapping[str, str]) -> Asked:
        require(body.get("model"), "you must provide a model parameter")
        require(body.get("stream") or "stream_options" not in body, "stream_options is only allowed with stream")
        require(not {"max_tokens", "max_completion_tokens"} <= body.keys(), "set only one of the two token caps")
        require(0 <= body.get("temperature", 1) <= 2, "temperature: must be between 0 and 2")
        messages = body["messages"]
        system = "".join(text_of(message["content"]) for message in messages if message["role"] == "system")
        turns = [message for message in messages if message["role"] != "system"]
        max_tokens = body.get("max_tokens", body.get("max_completion_tokens", 4096))
        prompt = prompt_from(system, turns, _schema(body.get("response_format", {})), max_tokens)
        wants_usage = body.get("stream_options", {}).get("include_usage", False)
        return Asked(body["model"], prompt, body.get("stream", False), wants_usage, smallest_cached_tokens=1024)

    def error(self, refused: Refused) -> dict[str, Any]:
        kind = "server_error" if refused.status >= 500 else "invalid_request_error"
        if refused.status == 429:
            kind = "insufficient_quota" if refused.out_of_money else "rate_limit_exceeded"
        return {"error": {"message": str(refused), "type": kind, "param": None, "code": kind}}

    def whole(self, answer: Answer) -> dict[str, Any]:
        message = {"role": "assistant", "content": answer.text or None, "refusal": _refusal(answer)}
        choice = {"index": 0, "message": message, "finish_reason": _FINISH[answer.stop]}
        return _envelope(answer, "chat.completion") | {"choices": [choice], "usage": _usage(answer)}

    def frame(self, event: dict[str, Any]) -> bytes:
        return b"data: %b\n\n" % orjson.dumps(event)

    def opening(self, answer: Answer) -> bytes:
        return self._delta(answer, {"role": "assistant", "content": "", "refusal": _refusal(answer)})

    def piece(self, answer: Answer, text: str) -> bytes:
        return self._delta(answer, {"content": text})

    def closing(self, answer: Answer) -> bytes:
        usage = self.frame(_envelope(answer) | {"choices": [], "usage": _usage(answer)})
        return self._delta(answer, {}, _FINISH[answer.stop]) + usage * answer.asked.wants_usage + b"data: [DONE]\n\n"

    def _delta(self, answer: Answer, delta: dict[str, Any], finish: str | None = None) -> bytes:
        return self.frame(_envelope(answer) | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def _schema(response_format: Any) -> Any:
    if response_format.get("type") != "json_schema":
        return None
    wrapper = response_format["json_schema"]
    require(wrapper.get("name"), "Missing required parameter: 'response_format.json_schema.name'")
    for part in subschemas(wrapper["schema"]) if wrapper.get("strict") else ():
        if part.get("type") == "object":
            require(part.get("additionalProperties") is False, "'additionalProperties' is required to be false")
            require(set(part.get("required", ())) == set(part["properties"]), "'required' must include every key")
    return wrapper["schema"]


def _envelope(answer: Answer, kind: str = "chat.completion.chunk") -> dict[str, Any]:
    return {"id": f"chatcmpl-{answer.id}", "object": kind, "created": 0, "model": answer.asked.model}


def _refusal(answer: Answer) -> str | None:
    return "I cannot help with that." if answer.stop == "refusal" else None


def _usage(answer: Answer) -> dict[str, Any]:
    usage = answer.usage
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
