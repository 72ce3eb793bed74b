"""The one prompt builder. What all drivers share goes in the prefix that endpoints cache, the rest in the question."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import orjson

from fleet.agents.files import Example, driver_texts
from fleet.agents.guidelines import Guideline
from fleet.agents.options import PromptOptions
from fleet.agents.replies import NAMES
from fleet.agents.words import PACES, PHRASES, Topic, Wording, figures, wording
from fleet.scene import Ego, Observation, Pace
from fleet.text import one_line
from llm_clients.types import Prompt

FULL_MEMORY = 4
EXAMPLES_PER_TURN = 3
GUIDELINES_HEADING = "Guidelines from your coach:"
_ABOUT_THE_EGO = re.compile(r"\bego\b", re.IGNORECASE)

Memory = Sequence[tuple[str, str]]  # scene in words and action, oldest first


class Guidance(NamedTuple):
    """The guidelines as one driver sees them in one scene."""

    system: str
    advice: str
    digest: str
    on_trial: bool


def digest_of(*parts: object) -> str:
    return hashlib.blake2b(orjson.dumps(parts), digest_size=8).hexdigest()


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def list_schema(name: str, number_key: str, properties: dict[str, Any], count: int) -> dict[str, Any]:
    item = object_schema({number_key: {"type": "integer"}, **properties})
    return object_schema({name: {"type": "array", "items": item, "minItems": count, "maxItems": count}})


class Prompter:
    """With `several`, every prompt takes the numbered form, even for one driver, so that all share one prefix."""

    def __init__(
        self,
        options: PromptOptions,
        personas: Mapping[str, str],
        guidelines: Sequence[Guideline] = (),
        several: bool = False,
    ) -> None:
        self.full = options.preset != "compact"
        self.several = several
        self.action_comes_early = several or options.action_first
        self.memory_length = options.memory if options.memory is not None else FULL_MEMORY if self.full else 0
        shown = self.full and options.persona
        self._personas = {name: " ".join(words.split()) for name, words in personas.items()} if shown else {}
        self._texts = driver_texts("full" if self.full else "compact", options.folder)
        self._options = options
        self._fields = self._reply_fields()
        self._schemas: dict[int, dict[str, Any]] = {}
        self._examples = {kind: self._example_turns(*kind) for kind in product((False, True), repeat=2)}
        if self.full or several:  # one object, since endpoints know a prefix by its identity
            self._examples = dict.fromkeys(self._examples, self._examples[False, False])
        self.digest = digest_of(self._system(()), list(self._examples.values()), self.memory_length)
        self._guidelines = tuple(guidelines) if options.guidelines else ()
        self.has_trial = any(one.status == "trial" for one in self._guidelines)
        self._shared = [one for one in self._guidelines if self._is_shared(one)]
        self.system = self._system(self._shared)
        self._guidance: dict[tuple[str, Topic, bool], Guidance] = {}

    @property
    def words_are_all(self) -> bool:
        """Whether two drivers in the same scene get the very same prompt."""
        return not self.full and not self.memory_length

    def instruction(self, observation: Observation) -> str:
        """A small model acts on a brief at once, so it gets one about the ego only while the ego is in sight."""
        text = observation.instruction
        waits = text and not self.full and observation.scene.bands.ego == Ego.NONE and _ABOUT_THE_EGO.search(text)
        return "" if waits else one_line(text)

    def words(self, worded: Wording) -> str:
        return worded.full if self.full else worded.compact

    def persona(self, name: str) -> str:
        return self._personas.get(name, "")

    def guidance(self, persona: str, topic: Topic, on_trial: bool) -> Guidance:
        key = (persona, topic, on_trial)
        if key not in self._guidance:
            own = [one for one in self._guidelines if one.applies(*key) and one not in self._shared]
            advice = " ".join(one.text for one in own)
            tried = any(one.status == "trial" for one in own)
            self._guidance[key] = Guidance(self.system, advice, digest_of(self.system, advice), tried)
        return self._guidance[key]

    def question(self, observation: Observation, memory: Memory = (), on_trial: bool = False) -> str:
        instruction = self.instruction(observation)
        worded = wording(observation.scene.bands, bool(instruction))
        return _lines(
            Persona=self.persona(observation.persona),
            Instruction=instruction,
            Memory=self._recall(memory),
            Scene=self.words(worded),
            Figures=figures(observation.scene) if self.full else "",
            Advice=self.guidance(observation.persona, worded.topic, on_trial).advice,
        )

    def prompt(self, questions: Sequence[str]) -> Prompt:
        count = len(questions)
        if count not in self._schemas:
            self._schemas[count] = (
                list_schema("drivers", "driver", self._fields, count) if self.several else object_schema(self._fields)
            )
        tokens_each = 200 if self.full else 100
        examples = self._examples[questions[0].startswith("Instruction:"), "\nAdvice:" in questions[0]]
        return Prompt(self.system, examples, self._join(questions), self._schemas[count], tokens_each * count)

    def single(self, observation: Observation, memory: Memory = (), on_trial: bool = False) -> Prompt:
        return self.prompt([self.question(observation, memory, on_trial)])

    def warm_up(self) -> Prompt:
        """A real question, since endpoints cache a prefix only with its schema."""
        return self.prompt([_lines(Scene=f"{PHRASES[Topic.CLEAR_ROAD]} {PACES[Pace.STOPPED]}")])

    def typical(self) -> Prompt:
        """About as long as a driver's, to forecast the cost."""
        scene = f"{PHRASES[Topic.FOLLOWING]} {PACES[Pace.NORMAL]}"
        persona = max(self._personas.values(), key=len, default="")
        memory = self._recall([(scene, NAMES[0])] * self.memory_length)
        shown = max((one.figures for one in self._texts.examples), key=len, default="")
        return self.prompt([_lines(Persona=persona, Memory=memory, Scene=scene, Figures=shown)])

    def _is_shared(self, guideline: Guideline) -> bool:
        # A second prefix would cost a one-slot model seconds at each switch, so trials stay out of it. In `compact`
        # a guideline for one topic stays out too: it is then read, and all other scenes keep their answers.
        return guideline.status == "kept" and guideline.persona is None and (self.full or guideline.when is None)

    def _system(self, shared: Sequence[Guideline]) -> str:
        texts = self._texts
        reply = texts.reply_to_several if self.several else texts.reply
        shown = {"Persona": self._personas, "Memory": self.memory_length, "Advice": self._options.guidelines}
        parts = (
            "\n".join([texts.role, *(text for label, text in texts.meanings.items() if shown.get(label, True))]),
            texts.actions,
            texts.safety_criteria if self._options.safety_criteria else "",
            "\n- ".join([GUIDELINES_HEADING, *(one.with_scope for one in shared)]) if shared else "",
            reply.replace("{keys}", ", ".join(self._fields)),
        )
        return "\n\n".join(part for part in parts if part)

    def _recall(self, memory: Memory) -> str:
        if self.full:
            return " | ".join(f"{words} You chose {action}." for words, action in memory)
        return "your last actions were " + ", ".join(action for _, action in memory) + "." if memory else ""

    def _join(self, questions: Sequence[str]) -> str:
        if not self.several:
            return questions[0]
        return "\n\n".join(f"Driver {number}\n{question}" for number, question in enumerate(questions, 1))

    def _reply_fields(self) -> dict[str, Any]:
        text = {"type": "string", "maxLength": 200 if self.full else 80}
        action = {"action": {"type": "string", "enum": list(NAMES)}}
        words = {"situation": text, "explanation": text}
        return action | words if self._options.action_first else words | action

    def _example_turns(self, instructed: bool, advised: bool) -> tuple[tuple[str, str], ...]:
        if not self._options.examples:
            return ()
        examples = [one for one in self._texts.examples if self._options.guidelines or not one.advice]
        if not (self.full or self.several):  # a small model follows an example's instruction or advice with none given
            examples = [one for one in examples if bool(one.instruction) == instructed and (advised or not one.advice)]
        size = EXAMPLES_PER_TURN if self.several else 1
        return tuple(self._turn(examples[start : start + size]) for start in range(0, len(examples), size))

    def _turn(self, examples: Sequence[Example]) -> tuple[str, str]:
        questions = [
            _lines(Instruction=one.instruction, Scene=one.scene, Figures=one.figures, Advice=one.advice)
            for one in examples
        ]
        answers = [{key: one.model_dump()[key] for key in self._fields} for one in examples]
        listed = {"drivers": [{"driver": number, **answer} for number, answer in enumerate(answers, 1)]}
        return self._join(questions), orjson.dumps(listed if self.several else answers[0]).decode()


def _lines(**parts: str) -> str:
    return "\n".join(f"{label}: {text}" for label, text in parts.items() if text)
