"""The server's side of Anthropic's Messages API."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

from llm_clients.claude_models import claude_model
from llm_clients.simulated.dialect import Answer, Asked, Dialect, Refused, prompt_from, require, subschemas, text_of

_MODEL = re.compile(r"claude-(haiku|sonnet|opus|fable|mythos)-\d(-\d)?(-\d{8})?")
_FIELDS = {"model", "max_tokens", "messages", "system", "stream", "thinking", "output_config", "cache_control"}
_FIELDS |= {"metadata", "service_tier", "speed", "inference_geo", "stop_sequences", "tools", "tool_choice"}
_UNSUPPORTED_KEYWORDS = {"minLength", "maxLength", "minimum", "maximum", "multipleOf", "maxItems"}
_REJECTED_THINKING = {"claude-sonnet-5-5": {"disabled"}, "claude-opus-5-5": {"disabled", "between_tools"}}
_STOP = {"done": "end_turn", "token_cap": "max_tokens", "refusal": "refusal"}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class AnthropicDialect(Dialect):
    request_id_header = "request-id"
    limit_header = "anthropic-ratelimit-requests-{}"
    bills_cache_writes = True

    def read(self, body: Any, headers: Mapping[str, str]) -> Asked:
        require("anthropic-version" in headers, "anthropic-version: header is required")
        for name in body.keys() - _FIELDS:  # among them temperature, top_p and top_k
            raise Refused(400, f"{name}: Extra inputs are not permitted")
        model, turns, system = body["model"], body["messages"], body.get("system", "")
        if not _MODEL.fullmatch(model):
            raise Refused(404, f"model: {model}")
        thinking = body.get("thinking", {}).get("type")
        require(thinking not in _REJECTED_THINKING.get(model, ()), f"thinking.type: {model} does not take {thinking}")
        prompt = prompt_from(text_of(system), turns, _schema(body.get("output_config", {})), body["max_tokens"])
        require(all(turn["role"] in ("user", "assistant") for turn in turns), "messages: unexpected role")
        require(turns[-1]["role"] == "user", "This model does not support assistant message prefill")
        require(prompt.question.strip() and all(map(all, prompt.examples)), "messages: text must be non-empty")
        contents = [system, *(turn["content"] for turn in turns)]
        marks = sum("cache_control" in block for blocks in contents if isinstance(blocks, list) for block in blocks)
        require(marks <= 4, "A maximum of 4 blocks with cache_control may be provided")
        smallest_cached_tokens = claude_model(model).smallest_cached_tokens if marks else None
        return Asked(model, prompt, body.get("stream", False), True, smallest_cached_tokens)

    def error(self, refused: Refused) -> dict[str, Any]:
        details = {"details": {"error_code": "enforced_spend_limit_reached"}} if refused.out_of_money else {}
        kind = _ERROR_TYPES.get(refused.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": str(refused), **details}}

    def whole(self, answer: Answer) -> dict[str, Any]:
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": answer.asked.model,
            "content": [{"type": "text", "text": answer.text}] if answer.text else [],
            "stop_reason": _STOP[answer.stop],
            "stop_sequence": None,
            "usage": {
                "input_tokens": answer.usage.input_tokens,
                "cache_read_input_tokens": answer.usage.cached_tokens,
                "cache_creation_input_tokens": answer.usage.cache_write_tokens,
                "output_tokens": answer.usage.output_tokens,
            },
        }

    def frame(self, event: dict[str, Any]) -> bytes:
        return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event))

    def opening(self, answer: Answer) -> bytes:
        message: dict[str, Any] = self.whole(answer) | {"content": [], "stop_reason": None}
        message["usage"]["output_tokens"] = 1
        start = self.frame({"type": "message_start", "message": message})
        block = self.frame({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}})
        return start + block * bool(answer.text) + self.frame({"type": "ping"})

    def piece(self, answer: Answer, text: str) -> bytes:
        return self.frame({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}})

    def closing(self, answer: Answer) -> bytes:
        delta = {"stop_reason": _STOP[answer.stop], "stop_sequence": None}
        return (
            self.frame({"type": "content_block_stop", "index": 0}) * bool(answer.text)
            + self.frame(
                {"type": "message_delta", "delta": delta, "usage": {"output_tokens": answer.usage.output_tokens}}
            )
            + self.frame({"type": "message_stop"})
        )


def _schema(output_config: Any) -> Any:
    if "format" not in output_config:
        return None
    schema = output_config["format"]["schema"]
    optional = 0
    for part in subschemas(schema):
        for keyword in _UNSUPPORTED_KEYWORDS & part.keys():
            raise Refused(400, f"output_config.format.schema: '{keyword}' is not supported")
        require(part.get("minItems", 0) <= 1, "output_config.format.schema: 'minItems' must be 0 or 1")
        if part.get("type") == "object":
            require(part.get("additionalProperties") is False, "'additionalProperties' must be set to false")
            optional += len(part.get("properties", {}).keys() - set(part.get("required", ())))
    require(optional <= 24, "output_config.format.schema: too many optional parameters")
    return schema
