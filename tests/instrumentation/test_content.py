"""What leaves the process, with content capture off and on."""

import json

import pytest
from langchain_core.tools import tool
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore

import loopwatch
from loopwatch_core.text import masking
from loopwatch_processor.cli import main
from loopwatch_processor.learning.llm import Llm
from tests.support.langgraph_agents import QUESTION, call, hand_built_agent, prebuilt_agent, scripted

MARKER = "zq7marker"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@tool
def look_up(what: str, text: str):
    """Returns or raises, with the text in it."""
    InMemoryStore().put((text,), text, {text: text})
    if what == "raise":
        raise ValueError(f"cannot find {text}")
    return {"good": {text: text}, "bad": {"status": "error", "message": text}, "text": f"Error: {text}"}[what]


def run_with_marker():
    calls = [call("look_up", what=what, text=MARKER) for what in ("good", "bad", "text", "raise")]
    tools = ToolNode([look_up], handle_tool_errors=True)
    agent = hand_built_agent(
        scripted(*calls, call("look_up", what=[MARKER]), RuntimeError(MARKER)), [], tool_node=tools
    )
    with pytest.raises(RuntimeError, match=MARKER):
        agent.invoke({"messages": [("system", MARKER), ("user", MARKER)]})


@pytest.mark.parametrize("setting", ["", "false", "NO_CONTENT", "EVENT_ONLY"])
def test_with_capture_off_no_content_is_in_any_exported_byte(exported, receiver, monkeypatch, setting):
    monkeypatch.setenv(CAPTURE, setting)
    run_with_marker()
    assert len(exported().signals) == 4
    assert MARKER.encode() not in b"".join(receiver.requests)


def test_nor_does_any_reach_the_apps_provider(exported, set_app_provider, monkeypatch):
    monkeypatch.delenv("LOOPWATCH_ENDPOINT")
    backend = set_app_provider()
    run_with_marker()
    written = "".join(span.to_json() for span in backend.get_finished_spans())
    assert "FDB-003" in written
    assert MARKER not in written


@pytest.mark.parametrize("setting", ["true", "SPAN_ONLY", "span_and_event"])
def test_with_capture_on_arguments_results_and_messages_are_added(exported, monkeypatch, setting):
    monkeypatch.setenv(CAPTURE, setting)
    run_with_marker()
    good, _, _, raising, _ = exported().named("execute_tool look_up")
    assert good.attributes["gen_ai.tool.call.arguments"] == f'{{"what":"good","text":"{MARKER}"}}'
    assert MARKER in good.attributes["gen_ai.tool.call.result"]
    assert good["result.shape"] == f"object:{MARKER}"
    assert raising.raw.status.message == f"cannot find {MARKER}"


@tool
def ask_an_expert() -> str:
    """Calls a model of its own."""
    return scripted("An aside.").invoke("A side question?").content


def said(attributes):
    keys = (key for key in ("gen_ai.input.messages", "gen_ai.output.messages") if key in attributes)
    return [json.loads(attributes[key])[0]["parts"][0]["content"] for key in keys]


@pytest.mark.parametrize("capture", [False, True])
def test_a_run_has_its_question_and_answer_only_with_capture(capture, exported, set_app_provider, monkeypatch):
    monkeypatch.delenv("LOOPWATCH_ENDPOINT")
    monkeypatch.setenv(CAPTURE, str(capture))
    backend = set_app_provider()
    with loopwatch.agent("desk"):
        agent = prebuilt_agent(scripted(call("ask_an_expert"), "Use password=hunter2"), [ask_an_expert])
        agent.invoke(QUESTION)
        ask_an_expert.invoke({})
    *others, root = (said(span.attributes) for span in backend.get_finished_spans())
    assert root == ["What is the weather in Oslo?", "Use password=***"] * capture
    assert not any(others)


def test_an_answer_that_a_guardrail_refused_is_not_sent(exported, receiver, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    with loopwatch.agent("desk"):
        answer = scripted(MARKER).invoke("Tell me.").content
        with loopwatch.guardrail("privacy", checked=answer) as step:
            step.blocked()
    assert said(exported().one("invoke_agent desk").attributes) == ["Tell me."]
    assert MARKER.encode() not in b"".join(receiver.requests)


def test_evaluate_needs_no_second_emitter(exported, receiver, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv(CAPTURE, "true")
    agent = prebuilt_agent(scripted(call("ask_an_expert"), "It is sunny."), [ask_an_expert])
    for case in ("sunny", "wet"):
        agent.invoke(QUESTION, {"configurable": {"thread_id": case}})
    exported()
    (tmp_path / "traces.pb").write_bytes(b"".join(receiver.requests))
    (tmp_path / "cases.yaml").write_text("[{case: sunny, answer_contains: sunny}, {case: wet, answer_contains: wet}]")
    asked = []
    monkeypatch.setenv("LOOPWATCH_LLM_URL", "http://localhost:1/v1")
    monkeypatch.setenv("LOOPWATCH_LLM_MODEL", "judge")
    monkeypatch.setattr(Llm, "ask", lambda _self, _instructions, text, _most: asked.append(text) or "yes")
    assert main(["evaluate", "traces.pb", "--cases", "cases.yaml", "--judge", "--format", "jsonl"]) == 0
    scores = {row["case"]: row["score"] for row in map(json.loads, capsys.readouterr().out.splitlines())}
    assert scores == {"sunny": 1, "wet": 0}
    assert len(asked) == 8
    assert all("weather in Oslo?" in text and "It is sunny." in text for text in asked)


def test_what_a_tool_adds_to_its_own_arguments_is_not_seen(exported, monkeypatch):
    @tool
    def fetch(options):
        """Signs the request."""
        options["signed_by"] = MARKER
        return "done"

    monkeypatch.setenv(CAPTURE, "true")
    options = {"url": "/"}
    fetch.invoke({"options": options})
    assert options["signed_by"] == MARKER
    assert exported()[0].attributes["gen_ai.tool.call.arguments"] == '{"options":{"url":"/"}}'


@pytest.mark.parametrize(
    "value",
    [
        {"password": "two words s3cr3t"},
        {"headers": {"Authorization": "Bearer s3cr3t.s3cr3t"}},
        {"body": '{"api_key": "s3cr3t"}'},
        "{'client_secret': 's3cr3t'}",
        "GET /?access_token=s3cr3t&page=2",
        "Authorization: Basic s3cr3ts3cr3t==",
        "postgres://app:s3cr3t@db/orders",
        "the key is sk-" + "s3cr3t" * 4,
        "-----BEGIN RSA PRIVATE KEY-----\ns3cr3t",
        "x" * (masking.HEAD - 10) + " ghp_" + "s3cr3t" * 6 + " " + "y" * 100_000,
    ],
    ids=lambda value: str(value)[:24],
)
def test_common_secrets_are_masked(value):
    assert "s3cr3t" not in masking.render(value)


def test_ordinary_content_is_kept_and_long_content_is_cut():
    plain = '{"plan": "basic subscription", "input_tokens": 12}'
    assert masking.render(plain) == plain
    assert len(masking.render("word " * 1_000_000)) < masking.HEAD + masking.TAIL + 10


def test_fingerprints_follow_the_key(exported, monkeypatch):
    for key in ("shared", "shared", ""):
        monkeypatch.setenv("LOOPWATCH_FINGERPRINT_KEY", key)
        loopwatch.instrument()
        look_up.invoke({"what": "good", "text": "a"})
        loopwatch.uninstrument()
    first, second, third = (span["result.fingerprint"] for span in exported().named("execute_tool look_up"))
    assert first == second != third
