"""The model's reply to each prompt, kept for the whole sweep and across a resume."""

from contextlib import suppress
from pathlib import Path

import orjson

from fleet.agents.prompts import digest_of
from llm_clients.options import LlmOptions
from llm_clients.types import Prompt

_NOT_IN_THE_REPLY = {"max_spend_usd", "at_spend_cap", "requests_per_s", "max_concurrency", "threads"}


class Answers:
    """A run gets a kept reply just as it would a new one, so its result does not depend on which runs came first."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._texts: dict[str, str] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, KeyError):  # a kill may leave half a line
                kept = orjson.loads(line)
                self._texts[kept["key"]] = kept["reply"]

    @staticmethod
    def key(options: LlmOptions, prompt: Prompt) -> str:
        return digest_of(options.model_dump(mode="json", exclude=_NOT_IN_THE_REPLY), prompt)

    def get(self, key: str) -> str | None:
        return self._texts.get(key)

    def keep(self, key: str, prompt: Prompt, text: str) -> str:
        """Returns the reply that stands, which is the first if two runs asked at once."""
        if key not in self._texts:
            self._texts[key] = text
            with self._path.open("ab") as file:
                file.write(b"\n" + orjson.dumps({"key": key, "question": prompt.question, "reply": text}))
        return self._texts[key]
