"""Trajectory checks and implicit feedback, on other emitters' spans."""

import json

import msgspec
import pytest

from loopwatch_core.config import refuse, resolve
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.cli import main
from loopwatch_processor.pipeline.chains.assembler import Horizons
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from tests.support.spans import ERROR, SECOND, Trace, batch, json_line, judge, judge_batches, key_values, message, run

MADE_UP = "Your parcel is TRK-88231."


def rules(tools):
    return resolve({}, {}, ("loopwatch.yaml", f"tools: {tools}".encode()), refuse).rules


def said(spans, code, tools="{}"):
    return [finding["message"] for finding in judge(spans, rules(tools)).findings if finding["code"] == code]


def calls(*names, **options):
    return run(*({"name": name} for name in names), **options)


def in_conversation(agent, name="c1"):
    agent.root.attributes.extend(key_values({"gen_ai.conversation.id": name}))
    return agent


@pytest.mark.parametrize("options", [{}, {"whole_history": False}, {"tool_spans": False}])
@pytest.mark.parametrize("result", [ERROR, "[]"])
def test_a_made_up_id_after_a_gap_is_found_and_not_quoted(result, options):
    (text,) = said(run(result, answer=MADE_UP, **options), "FDB-012")
    assert "find_parcel" in text
    assert "88231" not in text


@pytest.mark.parametrize("whole_history", [True, False])
@pytest.mark.parametrize("padding", ["", "words " * 3000])
def test_the_system_prompt_the_user_and_earlier_results_ground_an_answer(whole_history, padding):
    def answered(answer):
        agent = Trace().agent(whole_history=whole_history)
        agent.prompt.insert(0, message("system", type="text", content=padding + "The desk is on 5550199."))
        agent.hear("It is B-7731.").call(padding + "TRK-88231" + padding).call(ERROR)
        return said(agent.say(answer).end(), "FDB-012")

    assert not answered("B-7731 is TRK-88231; ring 555-0199.")
    assert answered("B-7731 is TRK-46052.")


def test_nothing_is_said_of_an_answer_with_no_gap_or_with_context_out_of_sight():
    assert not said(calls("find_parcel", answer=MADE_UP), "FDB-012")
    later_turn = in_conversation(Trace().agent(whole_history=False)).call(ERROR).say(MADE_UP).end()
    assert not said(later_turn, "FDB-012")
    assert not said(run(ERROR, answer=MADE_UP, whole_history=False)[1:], "FDB-012")
    with_image = Trace().agent()
    with_image.prompt[0]["parts"].append({"type": "uri", "modality": "image", "uri": "label.png"})
    assert not said(with_image.call(ERROR).say(MADE_UP).end(), "FDB-012")


def test_order():
    rule = "{refund: {after: verify}}"
    assert said(calls("refund", "verify"), "FDB-014", rule) == ["support called refund before verify had worked"]
    assert said(run({"name": "verify", "result": ERROR}, {"name": "refund"}), "FDB-014", rule)
    assert not said(calls("verify", "refund"), "FDB-014", rule)
    assert not said(calls("verify", "refund")[2:-1], "FDB-014", rule)


def test_a_tool_may_have_worked_in_an_earlier_turn():
    earlier, later = Trace().agent().call(name="verify").say("Verified."), Trace().agent()
    later.prompt = earlier.prompt
    assert not said(later.hear("Refund it.").call(name="refund").end(), "FDB-014", "{refund: {after: verify}}")


@pytest.mark.parametrize(("whom", "count"), [("true", 1), ("support", 1), ("[billing, support]", 1), ("billing", 0)])
def test_forbidden_and_required_tools_bind_the_agents_named(whom, count):
    assert len(said(calls("wipe"), "FDB-014", f"{{wipe: {{forbidden: {whom}}}}}")) == count
    for code in ("FDB-014", "FDB-012"):
        assert len(said(calls("find"), code, f"{{search: {{required: {whom}}}}}")) == count


def test_a_required_tool_is_asked_only_of_a_whole_run_that_ended_well():
    rule = "{search: {required: true, fallback: cached}}"
    assert said(calls(), "FDB-014", rule)
    for spans in (
        calls("search"),
        calls("cached"),
        calls("search", tool_spans=False),
        calls("find")[:-1],
        calls("find")[-1:],
        Trace().agent().call().end(raises="ValueError: no"),
        Trace().agent().call(raises="GraphInterrupt: approve?").end(),
    ):
        assert not said(spans, "FDB-014", rule)


@pytest.mark.parametrize("note", ["", "x" * 400])
def test_required_arguments(note):
    def missing(**arguments):
        spans = run({"name": "refund", "arguments": {"note": note, **arguments}})
        return said(spans, "FDB-014", "{refund: {required_arguments: [order, sum]}}")

    assert not missing(order="A17", sum=0)
    assert missing(order="", sum=3) == ["support called refund without order"]
    assert missing() == ["support called refund without order and sum"]


@pytest.mark.parametrize(
    "rule", ["{a: {max_scope: world}}", "{a: {forbidden: true, required: true}}", "{a: {after: 3}}"]
)
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(UsageError, match="a: "):
        rules(rule)


def one_step(fields):
    agent = Trace().agent()
    agent.trace.span("step", fields, agent.root)
    return agent.end()


@pytest.mark.parametrize(
    ("declared", "tools", "fault"),
    [
        ({}, "{}", None),
        ({"scope": "user"}, "{}", None),
        ({"scope": "project", "source": "ticket"}, "{}", None),
        ({"scope": "project"}, "{}", "without a source"),
        ({"scope": "global", "source": "ticket"}, "{}", "into the global scope"),
        ({"scope": "global", "source": "ticket"}, "{facts: {max_scope: global}}", None),
        ({"scope": "user"}, "{facts: {max_scope: task}}", "into the user scope"),
        ({}, "{facts: {require_source: true}}", "without a source"),
    ],
)
def test_memory(declared, tools, fault):
    fields = {"gen_ai.operation.name": "upsert_memory", "gen_ai.memory.store.id": "facts"}
    found = said(one_step(fields | {f"loopwatch.memory.{k}": v for k, v in declared.items()}), "FDB-015", tools)
    assert [fault in text for text in found] == ([True] if fault else [])


def test_a_tool_that_remembers_may_name_its_source_in_its_arguments():
    rule = "{remember: {require_source: true}}"
    assert said(run({"name": "remember", "arguments": {"fact": "tea"}}), "FDB-015", rule)
    assert not said(run({"name": "remember", "arguments": {"fact": "tea", "meta": {"source": "u"}}}), "FDB-015", rule)


def test_a_reflection_is_judged_only_if_it_can_be_seen():
    assert said(one_step({"loopwatch.kind": "reflection", "output.value": "I will do better."}), "FDB-016")
    assert not said(one_step({"loopwatch.kind": "reflection"}), "FDB-016")


def test_analyze_fails_on_a_broken_rule(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.jsonl").write_text(json_line(calls("wipe")))
    command = ["analyze", "run.jsonl", "--fail-on", "FDB-014", "--format", "json"]
    assert main(command) == 0
    (tmp_path / "loopwatch.yaml").write_text("tools:\n  wipe:\n    forbidden: true\n")
    capsys.readouterr()
    assert main(command) == 1
    assert [finding["code"] for finding in json.loads(capsys.readouterr().out)["findings"]] == ["FDB-014"]


def test_a_long_run_keeps_its_checks_across_a_checkpoint():
    tally = Tally()
    pipeline = Pipeline(rules("{wipe: {forbidden: true}, search: {required: true}}"), Horizons(1, 20, 1000), [tally])
    spans = run({"name": "search"}, ERROR, *({"name": f"step{n}"} for n in range(8)), {"name": "wipe"})
    for now, span in enumerate(spans):
        pipeline.add(batch([span]), 2 * now)
        chains = pipeline.assembler.chains
        chains.update(msgspec.msgpack.decode(msgspec.msgpack.encode(chains), type=dict[bytes, Chain]))
    assert all(chain.checks for chain in chains.values())
    pipeline.assembler.finish()
    assert [finding.step.name for _, finding in tally.findings if finding.code in ("FDB-012", "FDB-014")] == ["wipe"]


def turns(*questions, pause=5, raises=None, conversations=None):
    made, now = [], Trace().now
    for question, conversation in zip(questions, conversations or "c" * len(questions), strict=True):
        trace = Trace()
        trace.now = now
        agent = in_conversation(trace.agent(), conversation)
        agent.prompt = [message("user", type="text", content=question)]
        made.append(agent.say("It is on its way.").end(raises))
        now = trace.now + (pause - 1) * SECOND
    return made


def feedback(made, **settings):
    evaluations = judge_batches(map(batch, made), resolve(settings, {}, None, refuse).rules).tally.evaluations
    assert all((each.source, each.label, each.conversation) == ("behaviour", "negative", "c") for each in evaluations)
    order = [spans[0].trace_id for spans in made]
    return [(order.index(each.trace_id), each.name) for each in evaluations]


WHERE = "Where is my parcel?"


def test_asking_again_or_for_a_person_counts_once_against_the_answer_before():
    made = turns(WHERE, WHERE, "Let me talk to a human", "Thanks")
    assert feedback(made + made) == [(0, "asked_again"), (1, "asked_for_person")]


def test_what_is_no_implicit_feedback():
    assert not feedback(turns(WHERE, WHERE, pause=31))
    assert not feedback(turns(WHERE, WHERE, conversations="cd"))
    assert not feedback(turns(WHERE, WHERE, raises="ValueError: no"))
    assert not feedback(turns("yes", "yes"))
    assert not feedback(turns(WHERE, WHERE), implicit_feedback="off")


def test_settings_widen_it():
    assert feedback(turns(WHERE, WHERE, pause=31), implicit_window=60) == [(0, "asked_again")]
    assert feedback(turns(WHERE, "And the invoice?"), implicit_feedback="any") == [(0, "followed_up")]


def test_turns_may_be_judged_out_of_order():
    tally, (first, second) = Tally(), turns(WHERE, WHERE)
    pipeline = Pipeline(Rules(), Horizons(1, 600, 1000), [tally])
    for now, spans in enumerate((second, first)):
        pipeline.add(batch(spans), 10 * now)
        pipeline.assembler.tick(10 * now + 5)
    assert [each.trace_id for each in tally.evaluations] == [first[0].trace_id]
