"""Another emitter sends its full content to a real processor. Every secret here is made up, and holds `zq7`."""

import re
from pathlib import Path

import pytest
import urllib3

from loopwatch_core.config import Settings
from loopwatch_core.text.names import REDACTED, UNKNOWN_TOOL
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.schema import metadata
from loopwatch_processor.transport.journal import Journal, journal
from loopwatch_processor.web.app import all_routes
from tests.support.serving import eventually, loopwatch, runs_counted, send
from tests.support.spans import ABSENT, ADMISSION, ERROR, GOOD, Trace, judge, key_values, run

SECRET = b"zq7"
KEY = "sk_live_zq7Abcdefghijklmnop1234"
LEAK = f"Error: postgres://app:zq7pass@db refused zq7.maria@example.com with {KEY}, patient MRN-zq7"
MASK = {"LOOPWATCH_MASK": r"MRN-\w+"}


def leaky_agent(**options):
    agent = Trace().agent("helper of zq7@example.com", **options).hear(f"my password is {KEY}")
    agent.call(f'{{"{KEY}": 1, "owner": "zq7@example.com"}}', arguments={"password": "zq7pass"})
    agent.call(f'{{"status": "error", "code": "{KEY}", "message": "no"}}', "pay")
    agent.call("Error: no luck", "send_email(to='zq7@example.com')")
    agent.call(ABSENT, "lock", raises=f"ValueError: {LEAK}", shown=LEAK)
    return agent.call(LEAK)


def leaky_run(**options):
    agent = leaky_agent(**options).say(f"I wrote to zq7@example.com with {KEY}.")
    evaluation = {"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.label": "wrong, I am zq7"}
    agent.root.events.add(name="gen_ai.evaluation.result", attributes=key_values(evaluation))
    return agent.end()


def files_with(needle, folder):
    def holds(path):
        try:
            return path.is_file() and needle in path.read_bytes()
        except FileNotFoundError:  # a segment has just gone
            return False

    return [path.name for path in Path(folder).rglob("*") if holds(path)]


def get(processor, path):
    return urllib3.request("GET", processor.web + path, timeout=60).data


def test_secrets_are_in_no_label_page_or_row_and_after_a_stop_in_no_file(tmp_path):
    runs = [leaky_run(), leaky_run(tool_spans=False), *(leaky_run() for _ in range(30))]
    with ChildProcessor(tmp_path, environment=MASK) as processor:
        for spans in runs:
            send(processor, spans)
        scrape = processor.wait_for(runs_counted(len(runs)))
        assert scrape.total("loopwatch_steps_total", step=UNKNOWN_TOOL) == len(runs)
        assert any(REDACTED in sample.labels.values() for sample in scrape.samples)
        traces = [spans[0].trace_id.hex() for spans in (*runs[:2], runs[-1])]
        eventually(lambda: b"refused [email] with ***" in get(processor, f"/chains/{traces[-1]}"))
        paths = [route.path for route in all_routes() if route.method == "GET" and "<" not in route.path]
        paths += [f"{start}/chains/{trace}" for start in ("", "/api/v1") for trace in traces]
        assert [path for path in ["/metrics", *paths] if SECRET in get(processor, path + "?since=2023-01-01")] == []
        assert [path for path in paths if SECRET in get(processor, path)] == []
        assert any(name.endswith(".segment") for name in files_with(SECRET, tmp_path))
        send(processor, leaky_agent().trace.spans)  # a run that is still open
        send(processor, leaky_run())  # and one that has not settled
    assert files_with(SECRET, tmp_path) == []
    database = Database.open(Settings(data=str(tmp_path / "loopwatch-data")))
    with database.read() as connection:
        rows = [repr(connection.execute(table.select()).all()) for table in metadata.sorted_tables]
    database.close()
    assert not re.search("zq7", "".join(rows))


def test_a_run_that_is_masked_at_a_stop_is_judged_as_if_there_were_none(tmp_path):
    agent = Trace().agent().call(ABSENT, raises="ValueError: mailbox zq7@example.com is over quota", shown=ABSENT)
    before = list(agent.trace.spans)
    agent.show(agent.last_call_id, "Note: mailbox zq7@example.com is over quota")
    spans = agent.say(ADMISSION).end()
    with ChildProcessor(tmp_path, environment={"LOOPWATCH_MASK": "^[a-z]+$"}) as first:
        send(first, before)
    assert files_with(SECRET, tmp_path) == []
    with ChildProcessor(tmp_path) as second:
        send(second, spans[len(before) :])
        (signal,) = [each for each in second.wait_for(runs_counted(1)).select("loopwatch_signals_total") if each.value]
    assert signal.labels["delivery"] == judge(spans).fates[0][0] == "delivered"


def test_a_quiet_journal_keeps_nothing_that_every_consumer_has_read(tmp_path, monkeypatch):
    quiet = Journal(tmp_path)
    quiet.cursor("judge"), quiet.cursor("forward")
    quiet.append(Batch(BatchKind.TRACES, SECRET))
    monkeypatch.setattr(journal, "SEGMENT_SECONDS", 0)
    quiet.commit("judge", end := quiet.end)
    assert files_with(SECRET, tmp_path)
    quiet.commit("forward", end)
    assert files_with(SECRET, tmp_path) == []
    quiet.append(Batch(BatchKind.TRACES, b"more"))
    assert quiet.reader(end).next(timeout=30).batch.payload == b"more"
    quiet.close()


def of_conversation(conversation, *results):
    agent = Trace().agent()
    for result in results:
        agent.call(result, fields={"gen_ai.conversation.id": conversation})
    return agent


@pytest.mark.parametrize("way", ["api", "command", "command after a stop"])
def test_an_erased_conversation_is_in_no_file(tmp_path, way):
    private = "Error: zq7 has a rare illness"  # no pattern can know it
    with ChildProcessor(tmp_path) as processor:
        send(processor, of_conversation("chat/zq7", private).say("Fine.").end())
        send(processor, of_conversation("other", ERROR).say("Fine.").end())
        eventually(lambda: all(each in get(processor, "/api/v1/findings") for each in (b"chat/zq7", b"other")))
        send(processor, of_conversation("chat/zq7", GOOD, private).trace.spans)  # still open
        if way == "api":
            answer = urllib3.request("DELETE", f"{processor.web}/api/v1/conversations?id=chat%2Fzq7", timeout=60)
            assert answer.json() == {"erased_traces": 1}
        else:
            if way == "command after a stop":
                processor.stop()
                assert "chains.checkpoint" in files_with(SECRET, tmp_path)
            assert loopwatch("findings", "erase", "chat/zq7", cwd=tmp_path) == (0, "Erased 1 stored trace.\n", "")
        eventually(lambda: files_with(SECRET, tmp_path) == [])
    assert files_with(SECRET, tmp_path) == []
    assert files_with(b"the carrier timed out", tmp_path) == ["loopwatch.db"]


@pytest.mark.parametrize("options", [{}, {"tool_spans": False}, {"call_ids": False}])
@pytest.mark.parametrize("name", ["mail_zq7", "mail(to='zq7')"])
def test_a_made_up_tool_is_one_step_without_a_name(name, options):
    report = judge(run({"result": f"Error: {name} is not a valid tool", "name": name}, **options))
    assert report.outcomes == [("failed", "invalid_arguments")]
    assert [delivery for delivery, _ in report.fates] == ["delivered"]
    assert UNKNOWN_TOOL in report.calls[0].values()
    assert "zq7" not in repr(report.json)
