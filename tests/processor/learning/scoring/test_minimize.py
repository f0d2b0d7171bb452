"""Shrinking a failing conversation: the search on a stand-in, and the command on a real program."""

import json
import random
import shlex
import sys

import pytest

from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.scoring.case_file import as_case_file, read_conversation
from loopwatch_processor.learning.scoring.cases import Case, FindingAt
from loopwatch_processor.learning.scoring.minimize import Minimizer
from tests.support.serving import loopwatch

IGNORED = FindingAt("FDB-009", "refund")
CAUSES = {4: "I moved to Norway.", 17: "Refund my order."}
PROGRAM = """
import json, sys
import loopwatch

given = json.load(sys.stdin)
said = " ".join(message["content"] for message in given["messages"])

@loopwatch.tool
def refund():
    is_broken = "Norway" in said and given["context"].get("plan") == "legacy" and sys.argv[1:] != ["--fixed"]
    return {"status": "error", "message": "the bank timed out"} if is_broken else {"status": "ok", "id": 7}

with loopwatch.agent("support"):
    if "Refund" in said:
        refund()
"""


def conversation(turns=20):
    messages = [{"role": "system", "content": "Be brief."}]
    for turn in range(turns):
        messages += [{"role": "user", "content": CAUSES.get(turn, f"Question {turn}")}]
        messages += [{"role": "assistant", "content": f"Answer {turn}"}]
    return tuple(messages)


def said_in(case):
    return [message["content"] for message in case.messages]


def agent(chance=1.0, seed=0):
    luck = random.Random(seed)
    return lambda case: {IGNORED} if set(CAUSES.values()) <= set(said_in(case)) and luck.random() < chance else set()


def minimized(findings_of, messages=None, **fields):
    return Minimizer(Case("a", messages=messages or conversation(), **fields), findings_of, lambda _: None).run()


@pytest.mark.parametrize(("chance", "least"), [(1, 100), (0.5, 90), (0.3, 80)])
def test_twenty_turns_shrink_to_the_two_that_matter_and_never_lose_one(chance, least):
    results = [minimized(agent(chance, seed)) for seed in range(1, 101)]
    assert all(set(CAUSES.values()) <= set(said_in(each.case)) for each in results)
    assert sum(said_in(each.case) == list(CAUSES.values()) for each in results) >= least
    assert all((each.case.repeat == 1) == (each.hits == each.tries) for each in results)


def test_another_finding_is_not_taken_for_the_same():
    def findings_of(case):
        return agent()(case) or {FindingAt("FDB-009", "search")}

    assert said_in(minimized(findings_of).case) == list(CAUSES.values())


@pytest.mark.parametrize(
    "exchange",
    [
        [{"role": "assistant", "tool_calls": [{"id": "1"}]}, {"role": "tool", "tool_call_id": "1"}],
        [{"role": "assistant", "content": [{"id": "1"}]}, {"role": "user", "content": [{"tool_use_id": "1"}]}],
        [{"type": "function_call"}, {"type": "function_call", "call_id": "2"}, {"type": "function_call_output"}],
    ],
)
def test_a_call_stays_with_its_result(exchange):
    question, chatter = {"role": "user", "content": "Go."}, {"role": "assistant", "content": "Done."}
    result = minimized(lambda case: {IGNORED} if exchange[-1] in case.messages else (), (question, *exchange, chatter))
    assert result.case.messages == (question, *exchange)


def test_a_conversation_that_does_not_fail_is_refused():
    with pytest.raises(UsageError, match=r"None of 15 runs .* gave FDB-005\. They gave FDB-009:refund\."):
        minimized(agent(), no_findings=(FindingAt("FDB-005", ""),))


def test_an_interruption_keeps_the_smallest_case_so_far():
    runs = iter(range(14))

    def findings_of(case):
        if next(runs, None) is None:
            raise KeyboardInterrupt
        return agent()(case)

    result = minimized(findings_of)
    assert result.is_cut_short
    assert 2 < len(result.case.messages) < len(conversation())


def test_what_is_written_reads_back_whole(tmp_path):
    messages = ({"role": "user", "content": "NO: 007 ✓", "score": 1e-07},)
    case = Case("a", messages=messages, context=["x"], no_findings=(IGNORED,), repeat=4, timeout=1.5, golden=True)
    (path := tmp_path / "case.json").write_text(as_case_file(case, "why"), encoding="utf-8")
    assert read_conversation(str(path)) == case


@pytest.mark.slow
def test_a_real_program_gives_a_case_that_fails_until_it_is_fixed(tmp_path):
    (tmp_path / "agent.py").write_text(PROGRAM)
    request = {"messages": conversation(), "plan": "legacy", "locale": "en"}
    (tmp_path / "late.json").write_text(json.dumps(request))
    program = f"{shlex.quote(sys.executable)} agent.py"
    status, case, said = loopwatch("evaluate", "--minimize", "late.json", "--program", program, cwd=tmp_path)
    assert status == 0, said
    (tmp_path / "regression.json").write_text(case)
    case = json.loads(case)
    assert [message["content"] for message in case["messages"]] == list(CAUSES.values())
    assert (case["case"], case["context"], case["no_findings"]) == ("late", {"plan": "legacy"}, ["FDB-003:refund"])
    for flag, score in (("", 0), (" --fixed", 1)):
        flags = "--cases", "regression.json", "--program", program + flag, "--format", "jsonl"
        assert json.loads(loopwatch("evaluate", *flags, cwd=tmp_path)[1])["score"] == score


def test_a_program_that_shows_no_step_is_reported_with_its_last_words(tmp_path):
    (tmp_path / "cases.yaml").write_text("- case: a\n  input: Hello\n")
    program = f"{shlex.quote(sys.executable)} -c 'import no_such_framework'"
    status, _, said = loopwatch("evaluate", "--cases", "cases.yaml", "--program", program, cwd=tmp_path)
    assert status == 2
    assert "exited with 1, and showed no step" in said
    assert "No module named 'no_such_framework'" in said
