import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.judging import endpoint, saying

from disco_core.errors import DiscoError
from training.config.schema import JudgeConfig
from training.evaluate.score.judged import ONE_DIGIT
from training.evaluate.testbench import points
from training.judge import load_judge, read_choice
from training.judge.endpoint import KEY_VARIABLE

pytestmark = pytest.mark.evaluation

KEY = "sk-test-0123456789"
RED = Image.new("RGB", (64, 64), "red")
POINTS = points("Is it raining? Choices: 0(No), 9(Yes), 4(Partially).")


@pytest.fixture(autouse=True)
def key_and_no_pauses(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    monkeypatch.setattr("training.judge.endpoint.BACKOFF_SECONDS", 0)


def ask(url, **options):
    return load_judge(JudgeConfig("judge", url, **options))([RED], "What colour?")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("9", 10), (" Yes.", 10), ("**4 (Partially)**", 5), ("Answer: 0", 1), ("<think>9 or 0?</think>\n0", 1)],
)
def test_a_choice_is_read_by_its_digit_or_its_word(reply, expected):
    assert read_choice(reply, POINTS) == expected


@pytest.mark.parametrize("reply", [None, "", "No, I cannot rate people.", "9 (No)", "7", "99", "-9", "4.9", "0, 9"])
def test_anything_else_is_unreadable(reply):
    assert read_choice(reply, POINTS) is None


@given(st.text(), st.sampled_from(list(POINTS)))
def test_no_text_turns_a_choice_into_another(text, choice):
    assert read_choice(f"{text} {choice}", POINTS) in (None, POINTS[choice])


def test_rate_limits_and_outages_are_retried():
    with endpoint(web.Response(status=429, headers={"Retry-After": "0"}), web.Response(status=503), "Red") as (
        url,
        got,
    ):
        assert ask(url) == "Red"
    headers, body = got[-1]
    assert len(got) == 3 and headers["Authorization"] == f"Bearer {KEY}" and body["temperature"] == 0
    picture, text = body["messages"][0]["content"]
    assert picture["image_url"]["url"].startswith("data:image/jpeg;base64,") and text["text"] == "What colour?"


def test_a_lasting_rate_limit_stops_the_run():
    with endpoint(*(web.Response(status=429) for _ in range(3))) as (url, got), pytest.raises(DiscoError, match="429"):
        ask(url, retries=2)
    assert len(got) == 3


def test_refused_cut_and_malformed_replies_are_none():
    replies = [saying(None, refusal="No."), saying("9", "length"), saying("9", "content_filter"), saying([9])]
    replies += [web.Response(text="<html>9"), web.Response(body=b"\xff"), web.json_response({"choices": []})]
    with endpoint(*replies) as (url, _):
        assert [ask(url) for _ in replies] == [None] * len(replies)


@pytest.mark.parametrize("status", [307, 400, 401])
def test_an_error_neither_quotes_the_key_nor_follows_a_redirect(status, caplog):
    caplog.set_level("DEBUG")
    reply = web.Response(status=status, text=f"Bad key {KEY}", headers={"Location": "/v1/chat/completions"})
    with endpoint(reply, "Red") as (url, got), pytest.raises(DiscoError, match=str(status)) as error:
        ask(url)
    assert len(got) == 1 and KEY not in str(error.value) + caplog.text


def test_only_our_own_variable_is_sent(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with endpoint("Red") as (url, got):
        ask(url)
    assert "Authorization" not in got[0][0]


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [
        (f"https://judge.invalid/v1?key={KEY}", "", "no password or query"),
        (f"https://me:{KEY}@judge.invalid/v1", "", "no password or query"),
        ("https://judge.invalid/v1", f"{KEY}\nmore", "no key has"),
        ("http://judge.invalid/v1", KEY, "unencrypted"),
    ],
)
def test_a_key_that_could_leak_is_refused_before_any_request(monkeypatch, url, key, message):
    monkeypatch.setenv(KEY_VARIABLE, key)
    with pytest.raises(DiscoError, match=message) as error:
        load_judge(JudgeConfig("judge", url))
    assert KEY not in str(error.value)


def test_a_folder_without_weights_is_named(tmp_path):
    with pytest.raises(DiscoError, match="holds no"):
        load_judge(JudgeConfig(str(tmp_path)), "cpu")


@pytest.mark.slow
def test_a_real_model_answers_from_the_picture():
    judge = load_judge(JudgeConfig("HuggingFaceTB/SmolVLM-256M-Instruct", reply_tokens=8), "cpu")
    judge._loaded[0].image_processor.do_image_splitting = False  # 1 tile and not 17, for a CPU's sake
    colours = {"red": "red", "blue": "blue"}
    replies = [
        judge([Image.new("RGB", (64, 64), name)], "What colour is this? Reply with one word.") for name in colours
    ]
    assert [read_choice(reply, colours) for reply in replies] == list(colours), replies
    action = judge([RED], f"Is this picture red? Choices: 0(No), 9(Yes), 4(Partially).\n{ONE_DIGIT}")
    assert read_choice(action, POINTS) is not None, action
