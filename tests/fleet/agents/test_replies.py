import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.agents.coach_prompts import parse_verdicts
from fleet.agents.replies import NAMES, Reply, parse_replies
from fleet.scene import Action

KEYS = st.sampled_from(["action", "Action", "driver", "drivers", "situation", "case", "verdict", "guideline"])
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 4)
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from([*NAMES, "bad"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@pytest.mark.parametrize(
    "text",
    [
        '{"situation": "s", "explanation": "e", "action": "speed_down"}',
        '```json\n{"Action": "Speed Down"}\n```',
        'Sure! {"situation": "do not \\"stop\\" {here}", "action": "SPEED-DOWN",} Hope that helps.',
        "{'action': 'speed_down'}",
        '\ufeff{"action": "speed_down", "explanation": "cut o',
        '{"decision": {"action": "slow down"}}',
        '<think>perhaps {"action": "stop"}</think>{"action": "speed_down"}',
        "Situation: a red light, but no stop yet\n**Action:** speed_down",
        "speed_down.",
    ],
)
def test_an_action_is_found_however_it_is_wrapped(text):
    assert parse_replies(text, 1)[0].action == Action.SPEED_DOWN


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I would not stop here.",
        '{"action": "fly"}',
        '{"action": "stop or speed_up"}',
        '{"action": ["stop"]}',
        '{"action": "sto',
        '{"action": "stop"} or {"action": "speed_up"}',
        '<think>{"action": "stop"}',
        '{"action": "stop"}' + " " * 100_000,
    ],
)
def test_an_unclear_action_is_not_guessed(text):
    assert parse_replies(text, 1) == [None]


def test_drivers_get_answers_by_number_and_never_anothers():
    items = [{"driver": 3, "action": "stop"}, {"driver": "1", "action": "speed_up"}, {"driver": 9, "action": "stop"}]
    text = orjson.dumps({"drivers": items}).decode()
    assert parse_replies(text, 3) == [Reply(Action.SPEED_UP), None, Reply(Action.STOP)]
    assert parse_replies('[{"action": "stop"}, {"action": "stop"}]', 3) == [None] * 3
    assert parse_replies('[{"action": "stop"}, {"action": "speed_up"}]', 2) == [
        Reply(Action.STOP),
        Reply(Action.SPEED_UP),
    ]


def test_a_models_words_lose_control_characters():
    [reply] = parse_replies('{"situation": "a\\n\\u001b[2Jb", "action": "stop"}', 1)
    assert reply.situation == "a [2Jb"


@given(st.lists(st.tuples(st.sampled_from(Action), st.text(max_size=20)), min_size=1, max_size=12), st.data())
def test_any_start_of_a_reply_gives_the_right_action_or_none(answers, data):
    items = [{"driver": n, "situation": words, "action": NAMES[action]} for n, (action, words) in enumerate(answers, 1)]
    text = orjson.dumps({"drivers": items}).decode()
    start = parse_replies(text[: data.draw(st.integers(0, len(text)))], len(answers))
    assert all(reply is None or reply.action == action for reply, (action, _) in zip(start, answers, strict=True))
    assert [reply.action for reply in parse_replies(text[:-1], len(answers))] == [action for action, _ in answers]


@settings(max_examples=300)
@given(st.text() | JSON.map(lambda value: orjson.dumps(value).decode()), st.integers(1, 3), st.integers(0, 3))
def test_no_text_breaks_the_readers(text, count, cut):
    text = text[: len(text) - cut]
    replies = parse_replies(text, count)
    assert len(replies) == count
    assert all(reply is None or reply.situation.isprintable() for reply in replies)
    assert len(parse_verdicts([None] * count, text)) <= count
