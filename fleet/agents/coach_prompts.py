"""Cases as the coach's prompts, within a token budget, and its replies as verdicts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from fleet.agents.episodes import GOOD, INCIDENTS, Case
from fleet.agents.files import CoachTexts, Pair, Pairs, data_file, read_toml
from fleet.agents.guidelines import Guideline
from fleet.agents.options import CoachOptions, PromptOptions
from fleet.agents.prompts import list_schema, object_schema
from fleet.agents.replies import NAMES, action_named, numbered, said
from fleet.agents.sense import HEEDLESS, is_senseless
from fleet.agents.trial import Tally
from fleet.agents.words import KMH_PER_MPS, PHRASES, figures
from fleet.scene import Action
from llm_clients.types import Prompt

CHARS_PER_TOKEN = 3.5
_VERDICT = {"verdict": {"type": "string", "enum": ["good", "bad"]}, "action": {"type": "string", "enum": list(NAMES)}}
_TEXT = {"type": "string", "maxLength": 240}
_FULL_FIELDS = {"explanation": _TEXT, **_VERDICT, "guideline": _TEXT, "persona_only": {"type": "boolean"}}


class Verdict(NamedTuple):
    case: Case
    good: bool
    action: Action | None  # what an expert would choose
    explanation: str
    guideline: str
    persona_only: bool


class Batch(NamedTuple):
    cases: list[Case]
    prompt: Prompt


class CoachPrompter:
    """A small model writes no usable guideline and calls a crash good, so in `compact` it only picks an action."""

    def __init__(self, options: CoachOptions, prompt: PromptOptions, compact: bool) -> None:
        texts = read_toml(data_file("coach.toml", prompt.folder), CoachTexts)
        pairs = read_toml(data_file("pairs.toml", prompt.folder), Pairs).pairs
        if options.pairs_file is not None:
            pairs += read_toml(options.pairs_file, Pairs).pairs
        self._compact = compact
        self._batch_size = 1 if compact else options.cases_per_request
        self._token_budget = options.token_budget or (150 if compact else 8000)
        self._system = texts.compact if compact else "\n\n".join([texts.full, *map(_pair_text, pairs)])
        self._examples = tuple(turn for pair in pairs for turn in _pair_turns(pair)) if compact else ()

    def batches(self, cases: Sequence[Case], tally: Tally | None, guidelines: Sequence[Guideline]) -> list[Batch]:
        texts: list[str] = []
        chars_left = self._token_budget * CHARS_PER_TOKEN
        for case in cases:
            text = _brief_text(case) if self._compact else _case_text(case, tally, guidelines)
            chars_left -= len(text)
            if chars_left < 0 and texts:
                break
            texts.append(text)
        spans = [slice(start, start + self._batch_size) for start in range(0, len(texts), self._batch_size)]
        taken = list(cases[: len(texts)])
        return [Batch(taken[span], self._prompt(taken[span], texts[span])) for span in spans]

    def _prompt(self, cases: list[Case], texts: list[str]) -> Prompt:
        if self._compact:
            return Prompt(self._system, self._examples, texts[0], _choice_schema(cases[0]), 60)
        question = "\n\n".join(f"Case {number}\n{text}" for number, text in enumerate(texts, 1))
        # Room for models that always think before they answer.
        return Prompt(self._system, (), question, list_schema("reviews", "case", _FULL_FIELDS, len(texts)), 4000)


def _choice_schema(case: Case) -> dict[str, Any]:
    """Only careful actions that make sense in the scene: left free, a small coach cures an override with speed_up."""
    bands = case.steps[-1].observation.scene.bands
    names = [NAMES[one] for one in Action if one not in HEEDLESS and not is_senseless(case.topic, bands, one)]
    return object_schema({"action": {"type": "string", "enum": names}})


def parse_verdicts(cases: Sequence[Case], text: str) -> list[Verdict]:
    verdicts = map(_verdict, cases, numbered(text, "case", "action", len(cases)))
    return [verdict for verdict in verdicts if verdict is not None]


def _verdict(case: Case, fields: dict[str, Any]) -> Verdict | None:
    """Without a verdict in words, a case is bad if it went wrong and an expert would have chosen otherwise."""
    word, action = said(fields, "verdict").lower(), action_named(fields.get("action"))
    if word not in ("good", "bad") and (word or action is None):
        return None
    return Verdict(
        case,
        word == "good" if word else case.kind == GOOD or action == case.action,
        action,
        said(fields, "explanation"),
        said(fields, "guideline"),
        fields.get("persona_only") in (True, "true"),
    )


def evidence(case: Case) -> str:
    return f"{PHRASES[case.topic]} After {NAMES[case.action]}: {case.result}, {case.count} of {case.chosen} times."


def _pair_text(pair: Pair) -> str:
    return (
        f"Situation: {pair.situation}\n"
        f"Expert (good): {pair.expert.explanation} Action: {NAMES[pair.expert.action]}\n"
        f"Novice (bad): {pair.novice.explanation} Action: {NAMES[pair.novice.action]}"
    )


def _pair_turns(pair: Pair) -> list[tuple[str, str]]:
    mishap = INCIDENTS["needless_stop" if pair.novice.action == Action.STOP else "override"][0]
    reply = orjson.dumps({"action": NAMES[pair.expert.action]}).decode()
    return [
        (_brief(pair.situation, conduct.action, result), reply)
        for conduct, result in ((pair.novice, mishap), (pair.expert, GOOD))
    ]


def _brief(scene: str, action: Action, result: str) -> str:
    return f"Scene: {scene}\nChose: {NAMES[action]}\nResult: {result}"


def _brief_text(case: Case) -> str:
    return _brief(case.steps[-1].worded.compact, case.action, case.result)


def _case_text(case: Case, tally: Tally | None, guidelines: Sequence[Guideline]) -> str:
    *before, (observation, worded, reply) = case.steps
    lines = [
        f"Count: {case.count} of the {case.chosen} times that this was chosen in such a scene",
        "Personas: " + ", ".join(f"{name} {count}" for name, count in case.personas.most_common(4)),
        *([] if tally is None else _measured(tally[np.isin(tally["id"], list(case.drivers))])),
        *(f"Guideline in force: {one.text}" for one in guidelines if one.when in (None, case.topic)),
        *(
            f"{observation.t_s - step.observation.t_s:.1f} s earlier: {step.worded.compact} "
            f"Chose {NAMES[step.reply.action]}."
            for step in before
        ),
        f"Figures: {figures(observation.scene)}",
        f"The driver said: {reply.explanation}",
        _brief(worded.full, case.action, case.result),
    ]
    return "\n".join(lines)


def _measured(rows: Tally) -> list[str]:
    if not (time_s := rows["time_s"].sum()):
        return []
    distance_m = rows["distance_m"].sum()
    return [
        f"Measured for {len(rows)} of these drivers: {distance_m / 1000:.1f} km at "
        f"{distance_m / time_s * KMH_PER_MPS:.0f} km/h, {rows['collisions'].sum()} collisions, "
        f"{rows['overrides'].sum()} overrides, {rows['hard_brakes'].sum()} hard brakings, "
        f"{rows['short_gap_s'].sum():.0f} s of short gaps, {rows['needless_stop_s'].sum():.0f} s of needless stops"
    ]
