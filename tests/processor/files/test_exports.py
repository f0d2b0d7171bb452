import json
import random

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.cli import main
from loopwatch_processor.importers.files import json_documents, large_documents
from loopwatch_processor.incidents.replay import IncidentReplay
from loopwatch_processor.pipeline import shelf
from loopwatch_processor.pipeline.analysis import analyze
from tests.processor.files import exports
from tests.processor.files.exports import ANTHROPIC, CHAT, EXPORTS, RESPONSES, SAID, USER, each_step
from tests.processor.files.samples import lines
from tests.support.spans import Report

PLANTED = [("FDB-001", "track"), ("FDB-003", "track"), ("FDB-009", "track")]


@pytest.fixture
def judged(tmp_path):
    def judge(*records, sinks=()):
        (path := tmp_path / "input").write_text(lines(*records), encoding="utf-8")
        return analyze([str(path)], Rules(), sinks)

    return judge


def found(tally):
    return sorted((finding.code, finding.step.name) for _, finding in tally.findings)


@pytest.mark.parametrize("name", EXPORTS)
def test_each_format_gives_the_same_run(judged, name):
    tally = judged(*EXPORTS[name])
    assert (found(tally), tally.spans, tally.runs, tally.problems) == (PLANTED, 4, {"completed": 1}, [])


def test_parquet(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.Table.from_pylist(each_step(exports.phoenix_row)), tmp_path / "spans")
    assert found(analyze([str(tmp_path)], Rules())) == PLANTED


def test_phoenix_spans_keep_their_error(judged):
    rows = each_step(exports.phoenix)
    rows[2] |= {"status_code": "ERROR", "status_message": "TimeoutError: no reply", "attributes": {}}
    (call,) = Report(judged(*rows)).calls
    assert (call["outcome"], call["reason"], call["silent"]) == ("failed", "timeout", False)


@pytest.mark.parametrize(
    "records", [[{"messages": CHAT[:3]}], exports.claude(ANTHROPIC[:3]), exports.codex(RESPONSES[:3])]
)
def test_a_record_that_stops_after_a_failure_loses_no_signal(judged, records):
    tally = judged(*records)
    assert (found(tally), Report(tally).fates, tally.runs) == (PLANTED[:2], [("unknown", "unknown")], {"unknown": 1})


def test_only_a_whole_history_can_show_that_a_value_was_made_up(judged):
    claim = SAID | {"content": "Your tracking number is ZX-99417723."}
    assert "FDB-012" in Report(judged({"messages": [*CHAT[:3], claim]})).codes
    assert "FDB-012" not in Report(judged(*exports.claude([*ANTHROPIC[:3], claim]))).codes


@pytest.mark.parametrize(("write", "key"), [(exports.langsmith, "inputs"), (exports.langfuse, "input")])
def test_an_input_that_is_no_prompt_loses_no_result(judged, write, key):
    rows = each_step(write)
    rows[3][key] = '{"query": "parcel"}'
    assert [delivery for delivery, _ in Report(judged(*rows)).fates] == ["unknown"]


def test_equal_conversations_are_runs_of_their_own_and_open_no_incident_without_times(judged):
    replay = IncidentReplay(Rules())
    assert judged(*[{"messages": CHAT}] * 30, sinks=[replay]).runs == {"completed": 30}
    assert replay.incidents() == []


def test_a_reply_in_several_lines_is_one_model_call_and_a_sub_agent_has_its_own_run(judged):
    first, second = (json.loads(json.dumps(ANTHROPIC[1:3]).replace("c1", name)) for name in ("c1", "c2"))
    first[0]["id"] = second[0]["id"] = "one reply"
    aside = exports.claude([USER, SAID], isSidechain=True, agentId="a", sessionId="t")
    main_lines = exports.claude([USER, *first, *second, SAID])
    tally = judged(*main_lines[:2], *aside, *main_lines[2:])
    kinds = sorted(step.kind for _, step in tally.steps if step.agent == "claude-code")
    assert (kinds, tally.runs) == (["agent", "model", "model", "tool", "tool"], {"completed": 2})


def test_codex_states_a_failed_command(judged):
    output = RESPONSES[2] | {"output": "Exit code: 2\nWall time: 1 seconds\nOutput:\nno rule to make it"}
    (call,) = Report(judged(*exports.codex([*RESPONSES[:2], output, SAID]))).calls
    assert (call["outcome"], call["silent"]) == ("failed", False)


def test_other_json_is_refused_with_the_known_formats(judged, capsys):
    with pytest.raises(UsageError):
        judged({"pods": [{"node": "a", "status": "Running"}], "users": [{"role": "admin", "content": "x"}]})
    assert "Langfuse, LangSmith" in capsys.readouterr().err


def test_a_cut_row_costs_only_itself(judged):
    tally = judged(exports.as_csv(each_step(exports.phoenix_row)) + "chat,LLM")
    assert (found(tally), [problem.line for problem in tally.problems]) == (PLANTED, [6])


def many_rows():
    return [row for trace in range(1, 300) for row in each_step(exports.langfuse, f"{trace:032x}")]


@pytest.mark.parametrize("wrap", [list, lambda rows: {"data": rows, "meta": {"page": 1}}])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_large_document_is_read_in_parts_up_to_its_cut(read, monkeypatch, wrap, indent):
    for module, name in [(large_documents, "LARGE"), (json_documents, "LARGE"), (json_documents, "_LONGEST_LINE")]:
        monkeypatch.setattr(module, name, 5000)
    text = json.dumps(wrap(rows := many_rows()), indent=indent)
    whole, cut = read(text), read(text[: text.rindex("startTime")])
    assert (len(whole.spans), whole.problems) == (len(rows), [])
    assert (len(cut.spans), len(cut.problems)) == (len(rows) - 1, 1)


def test_traces_that_wait_on_disk_give_the_same_report(tmp_path, monkeypatch, capfd):
    rows = many_rows()
    rows += rows[:10]
    random.Random(1).shuffle(rows)
    (path := tmp_path / "rows").write_text(lines(*rows))
    in_memory = Report(analyze([str(path)], Rules())).json
    monkeypatch.setattr(shelf, "IN_MEMORY", 0)
    assert main(["analyze", str(path), "--format", "json"]) == 0
    on_disk = json.loads(capfd.readouterr().out)
    parts = "summary", "health", "steps", "signals", "findings"
    assert [on_disk[part] for part in parts] == [in_memory[part] for part in parts]
    assert (on_disk["summary"]["spans"], len(on_disk["findings"])) == (4 * 299, 3 * 299)


def test_a_result_without_its_call_is_reported(judged):
    tally = judged({"messages": [USER, *CHAT[2:]]})
    assert (found(tally), [problem.line for problem in tally.problems]) == ([], [1])


def test_columns_in_capitals(judged):
    rows = [{key.upper(): value for key, value in row.items()} for row in each_step(exports.phoenix_row)]
    assert found(judged(exports.as_csv(rows))) == PLANTED
