import socket
import threading

import pytest

from loopwatch_core.config import Settings
from loopwatch_processor.learning.llm import Llm, LlmError, LlmRefusedError
from tests.support.scripted_llm import scripted_llm

KEY = "made-up-key-123"


def ask(url, text="hello", **options):
    with Llm(Settings(llm_url=url, llm_model="m", llm_key=KEY), backoff=0, **options) as llm:
        return llm.ask("Be brief.", text)


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_it_sends_masked_text_with_the_key(ending):
    with scripted_llm(lambda _: "hi") as (url, requests):
        assert ask(url + ending, '{"password": "hunter2"}') == "hi"
    [request] = requests
    assert (request["path"], request["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert request["messages"][1]["content"] == '{"password": "***"}'


def test_a_passing_trouble_is_retried():
    replies = iter([(429, "", {"Retry-After": 0}), (503, "", {}), "hi"])
    with scripted_llm(lambda _: next(replies)) as (url, _):
        assert ask(url) == "hi"


def test_options_that_a_reasoning_model_refuses_are_left_out():
    refusal = 400, "Use 'max_completion_tokens' instead.", {}
    with scripted_llm(lambda request: refusal if "max_tokens" in request else "hi") as (url, _):
        assert ask(url) == "hi"


@pytest.mark.parametrize(
    ("reply", "attempts", "says"),
    [
        ((500, "oops", {}), 3, "answered 500: oops"),
        ((401, f"{KEY} is wrong", {}), 1, "Check llm_key"),
        ((400, "too long", {}), 1, "too long"),
        ((307, "", {"Location": "/elsewhere"}), 1, "not followed"),
        ((200, "<html>", {}), 1, "not a chat completion"),
        ((200, '{"choices": []}', {}), 1, "not a chat completion"),
    ],
)
def test_an_error_names_its_cause_and_never_the_key(reply, attempts, says):
    with scripted_llm(lambda _: reply) as (url, requests), pytest.raises(LlmError, match=says) as raised:
        ask(url)
    assert len(requests) == attempts
    assert KEY not in str(raised.value)
    assert isinstance(raised.value, LlmRefusedError) == (reply[0] == 400)


def test_a_silent_server_is_given_up_on():
    done = threading.Event()
    with scripted_llm(lambda _: done.wait(60) and "late") as (url, _):
        with pytest.raises(LlmError, match="did not answer"):
            ask(url, timeout=0.5, retries=0)
        done.set()


def test_a_port_that_does_not_listen():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(LlmError, match=r"Cannot reach http://127\.0\.0\.1"):
            ask(f"http://127.0.0.1:{held.getsockname()[1]}/v1", timeout=2)


@pytest.mark.parametrize("url", [None, "localhost:8080", "ftp://localhost", "http://[", "http://me:hunter2@localhost"])
def test_an_endpoint_must_be_named_properly(url):
    with pytest.raises(LlmError, match="llm_url") as raised:
        Llm(Settings(llm_url=url, llm_model="m"))
    assert "hunter2" not in str(raised.value)


def test_a_hosted_model_is_reached_through_the_proxy_and_a_local_one_directly(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with scripted_llm(lambda _: "proxied") as (proxy, requests), scripted_llm(lambda _: "direct") as (url, _):
        monkeypatch.setenv("http_proxy", proxy.removesuffix("/v1"))
        assert (ask("http://model.invalid/v1"), ask(url)) == ("proxied", "direct")
    assert [request["path"] for request in requests] == ["http://model.invalid/v1/chat/completions"]
