"""The exact prompt behind a stored decision, so that run folders need not hold prompts."""

from collections.abc import Mapping
from typing import Any

from fleet.agents.guidelines import Book
from fleet.agents.options import PromptOptions
from fleet.agents.prompts import Prompter
from fleet.agents.records import Record, observation_of
from llm_clients.types import Prompt


class PromptRebuilder:
    def __init__(self, options: PromptOptions, personas: Mapping[str, str], guidelines: dict[str, Any]) -> None:
        self._options = options
        self._personas = personas
        self._book = Book.model_validate(guidelines)
        self._prompters: dict[tuple[int, bool], Prompter] = {}

    def prompt(self, *records: Record) -> Prompt:
        """Pass all records of one request. A reused answer's prompt is that of the request in its `reused_from`."""
        version, several = key = records[0]["guidelines"], "place" in records[0]
        if key not in self._prompters:
            guidelines = self._book.rounds[version].guidelines
            self._prompters[key] = Prompter(self._options, self._personas, guidelines, several)
        prompter = self._prompters[key]
        in_order = sorted(records, key=lambda record: record.get("place", 0))
        return prompter.prompt(
            [prompter.question(observation_of(one), one["memory"], one["on_trial"]) for one in in_order]
        )
