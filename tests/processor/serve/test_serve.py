"""The real `loopwatch serve`, as a process."""

import gzip
import socket

import pytest
import urllib3
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.serve.judge import ArrivalClock
from tests.support.serving import loopwatch, runs_counted, send
from tests.support.spans import ERROR, GOOD, batch, json_line, key_values, run

ANY_PORTS = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--web", "127.0.0.1:0"]


def post(processor, path, body, content_type):
    headers = {"Content-Type": content_type, "Content-Encoding": "gzip"}
    return urllib3.request("POST", f"http://{processor.http}{path}", body=gzip.compress(body), headers=headers).status


def test_one_run_sent_in_pieces_by_every_route(tmp_path):
    first_chat, tool, last_chat, root = run(ERROR)
    logs = ExportLogsServiceRequest()
    event = {
        "event.name": "gen_ai.evaluation.result",
        "gen_ai.evaluation.name": "helpful",
        "gen_ai.evaluation.score.value": 1,
    }
    logs.resource_logs.add().scope_logs.add().log_records.add(attributes=key_values(event))
    with ChildProcessor(tmp_path, "--settle", "2s") as processor:
        assert post(processor, "/v1/logs", logs.SerializeToString(), "application/x-protobuf") == 200
        assert post(processor, "/v1/traces", json_line([last_chat, tool]).encode(), "application/json") == 200
        assert post(processor, "/v1/traces", batch([first_chat]).payload, "application/x-protobuf") == 200
        send(processor, [root, tool])
        scrape = processor.wait_for(runs_counted(1))
        statuses = [urllib3.request("GET", processor.web + path).status for path in ("/healthz", "/readyz", "/nope")]
    assert (statuses, processor.process.returncode) == ([200, 200, 404], 0)
    assert scrape.total("loopwatch_steps_total") == 4
    assert scrape.total("loopwatch_signal_responses_total", response="ignored") == 1
    assert scrape.total("loopwatch_evaluation_score_sum", evaluation="helpful") == 1
    assert scrape.total("loopwatch_processor_spans_total", result="duplicate") == 1
    assert scrape.total("loopwatch_processor_requests_total", result="accepted") == 4
    assert scrape.total("loopwatch_processor_errors_total") == 0


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_what_was_acknowledged_is_judged_after_a_restart(tmp_path, ending):
    *calls, root = run(ERROR)
    first = ChildProcessor(tmp_path, "--settle", "1m")
    send(first, calls)
    getattr(first, ending)()
    with ChildProcessor(tmp_path) as second:
        send(second, [root])
        scrape = second.wait_for(runs_counted(1))
    assert scrape.total("loopwatch_signal_responses_total", response="ignored") == 1
    assert scrape.total("loopwatch_steps_total") == 4


def test_what_was_counted_is_not_counted_again_after_a_restart(tmp_path):
    counted = run(ERROR)
    with ChildProcessor(tmp_path) as first:
        send(first, counted)
        first.wait_for(runs_counted(1))
    with ChildProcessor(tmp_path) as second:
        send(second, counted + run(GOOD))
        scrape = second.wait_for(runs_counted(1))
    assert (scrape.total("loopwatch_steps_total"), scrape.total("loopwatch_signals_total")) == (4, 0)


def test_a_damaged_checkpoint_is_set_aside_and_the_journal_read_again(tmp_path):
    with ChildProcessor(tmp_path, "--settle", "1m") as first:
        send(first, run(ERROR))
        first.kill()  # a clean stop leaves no journal
    (tmp_path / "loopwatch-data" / "chains.checkpoint").write_bytes(b"\xc1junk")
    with ChildProcessor(tmp_path) as second:
        assert second.wait_for(runs_counted(1)).total("loopwatch_signals_total") == 1
        assert "is damaged" in second.log


def test_an_open_run_does_not_pin_a_small_journal(tmp_path):
    *calls, root = run(ERROR)
    with ChildProcessor(tmp_path, environment={"LOOPWATCH_JOURNAL_SIZE": "256KB"}) as processor:
        send(processor, calls)
        for number in range(1, 9):  # 400 KB in all
            send(processor, run("word " * 5000))
            processor.wait_for(
                lambda scrape, runs=number: (
                    runs_counted(runs)(scrape) and scrape.total("loopwatch_processor_journal_bytes") < 200_000
                )
            )
        send(processor, [root])
        assert processor.wait_for(runs_counted(9)).total("loopwatch_signals_total", delivery="delivered") == 1


@pytest.mark.parametrize("flag", ["--grpc", "--http", "--web"])
def test_a_port_that_is_taken_gets_one_message_that_says_what_to_do(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        status, _, message = loopwatch("serve", *ANY_PORTS, flag, address, cwd=tmp_path)
    assert (status, message.count("\n")) == (2, 1)
    assert address in message
    assert flag in message


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--settle", "soon"], "--settle: 'soon' is not a duration"),
        (["--config", "absent.yaml"], "Cannot read the settings file absent.yaml"),
        (["--http", "127.0.0.1:1", "--forward", "http://localhost:1"], "where loopwatch itself would listen"),
    ],
)
def test_bad_usage(tmp_path, flags, complaint):
    status, _, message = loopwatch("serve", *ANY_PORTS, *flags, cwd=tmp_path)
    assert (status, complaint in message) == (2, True)


def test_the_clock_skips_downtime_and_survives_being_set_back():
    clock = ArrivalClock(100.0)
    assert [clock.advance(wall) for wall in (5000, 5000.5, 5000.25, 9000, 10, 10.5)] == [
        100,
        100.5,
        100.5,
        101.5,
        101.5,
        102,
    ]


def test_it_stops_cleanly_however_many_signals_come_at_once(tmp_path):
    with ChildProcessor(tmp_path) as processor:
        for _ in range(50_000):
            processor.process.terminate()
        assert processor.stop() == 0
