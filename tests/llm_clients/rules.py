"""Answers for the simulated endpoint, and the prompt that the tests ask it."""

import json
import os

from llm_clients.types import Prompt

RULES = "tests.llm_clients.rules:echo"
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 40}},
    "required": ["city"],
    "additionalProperties": False,
}
SYSTEM = "Name the capital city. " * 200  # long enough for both protocols to cache


def prompt(question="France", max_tokens=40):
    return Prompt(SYSTEM, (("Spain", '{"city": "Madrid"}'),), question, SCHEMA, max_tokens)


def echo(asked, settings):
    if asked.question == "environment":
        return json.dumps(sorted(os.environ.values()))
    if asked.question == "crash":
        raise KeyError("no such country")
    return json.dumps({"city": asked.question, **settings}, ensure_ascii=False)
