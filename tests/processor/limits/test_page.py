"""The limits in docs/configuration.md are those that the code has."""

import re
from pathlib import Path

from loopwatch._export import backlog
from loopwatch._runtime.steps import waiting_loops
from loopwatch_core.breakers import run
from loopwatch_core.config import Settings, safe_yaml
from loopwatch_core.signals import tracker
from loopwatch_core.text import patterns
from loopwatch_processor.common import limits
from loopwatch_processor.fleet.control.streams import MOST_WATCHERS
from loopwatch_processor.importers.files import streams
from loopwatch_processor.incidents.detection import MAX_MONITORS
from loopwatch_processor.metrics import recorder, series
from loopwatch_processor.otlp.json import fields
from loopwatch_processor.pipeline.chains import assembler
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.values import ALWAYS_READ, MAX_PARTS
from loopwatch_processor.pipeline.slices import MAX_NEW_STEPS, MAX_NEW_STEPS_PER_SERVICE, MAX_TENANTS
from loopwatch_processor.serve import judge
from loopwatch_processor.store import referrals
from loopwatch_processor.store import series as stored
from loopwatch_processor.transport.listen import http_server, request_reader
from loopwatch_processor.transport.receive import MAX_REQUEST_BYTES, grpc_reader, size_limits

PAGE = (Path(__file__).parents[3] / "docs" / "configuration.md").read_text(encoding="utf-8")
ROWS = [
    cells
    for line in PAGE.partition("\n## Limits\n")[2].splitlines()
    if len(cells := [cell.strip() for cell in line.split("|")[1:-1]]) == 3 and cells[0] not in ("limit", "---")
]
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "hours": 3600}
DEFAULTS = Settings()
PROTOBUF_DEPTH = 100 // 2  # the library's limit, and two messages for each level

VALUES = {
    "request size": [MAX_REQUEST_BYTES],
    "records in a request": [size_limits.MAX_RECORDS],
    "fields in a request": [size_limits.MAX_FIELDS, size_limits.MAX_JSON_VALUES],
    "requests in memory": [size_limits.SHARED_BYTES, size_limits.SMALL_REQUEST],
    "journal": [DEFAULTS.journal_size],
    "judging lag": [judge.LONGEST_LAG, judge.ALWAYS_TAKEN],
    "HTTP headers": [request_reader.MAX_HEAD_BYTES, request_reader.PATIENCE],
    "HTTP body": [request_reader.SLOWEST_BODY, request_reader.PATIENCE],
    "slow HTTP uploads": [http_server.MAX_SLOW_UPLOADS, request_reader.SLOW_AFTER],
    "gRPC messages being read": [
        *(grpc_reader.PLACES[lane] for lane in ("new", "quick", "large")),
        grpc_reader.LARGE_BYTES,
        grpc_reader.PLACES["slow"],
        grpc_reader.SLOW_SECONDS,
    ],
    "HTTP connections": [http_server.MAX_CONNECTIONS],
    "agents that watch fleet breakers": [MOST_WATCHERS],
    "attribute size": [values.MAX_ATTRIBUTE],
    "parts of an attribute": [MAX_PARTS, ALWAYS_READ],
    "attributes of a span": [values.MAX_KEYS],
    "depth of a result": [values.MAX_DEPTH],
    "depth of an attribute": [fields.MAX_DEPTH, PROTOBUF_DEPTH],
    "spans in a trace": [assembler.MAX_SPANS_PER_TRACE],
    "open traces": [DEFAULTS.open_memory, assembler._DISK_PER_MEMORY],
    "length of a label value": [series.MAX_VALUE_LENGTH],
    "values of a label": [DEFAULTS.max_label_values],
    "services": [DEFAULTS.max_label_values, series.LASTED],
    "series of one service": [series.PER_SERVICE],
    "series of all services": [series.SHARED, series.LASTED, series.GUARANTEED],
    "series of step durations": [recorder._DURATIONS_SCALE * size for size in (series.PER_SERVICE, series.SHARED)],
    "idle series": [recorder.EXPIRE_AFTER],
    "new sets of labels in the store": [stored.MAX_PER_SERVICE, stored.MAX_IN_ALL],
    "new surprises for review": [referrals.SURPRISES_PER_SERVICE, referrals.SURPRISES_IN_ALL],
    "tenants": [MAX_TENANTS],
    "new steps that incidents watch": [MAX_NEW_STEPS_PER_SERVICE, MAX_NEW_STEPS],
    "steps whose past is kept": [MAX_MONITORS],
    "one search for `failed_if` or `ok_if`": [patterns.TIMEOUT_SECONDS * 1000],
    "spans that wait to be sent": [backlog.CAPACITY],
    "waiting at exit": [backlog.EXIT_SECONDS, backlog.LONGEST_WAIT_SECONDS],
    "hand-written loops that wait for their tools": [waiting_loops.MAX_LOOPS],
    "failures that a run follows": [tracker.MAX_TRAILS, tracker.MAX_PARALLEL_FAILURES],
    "invocations of agents in one run": [run.MAX_INVOCATIONS],
    "one record of a gzip file": [streams._LARGEST_UNPACKED, streams._MOST_UNPACKED_VALUES],
    "a gzip file's growth": [streams._BYTES_PER_BYTE, streams._FREE_BYTES],
    "lines and objects in a gzip file": [streams._STARTS_PER_BYTE, streams._FREE_STARTS],
    "one trace in `analyze`": [assembler.NO_HURRY.spans_per_trace, assembler.NO_HURRY.memory],
    "YAML files": [safe_yaml._MAX_DEPTH, safe_yaml._MAX_REPEATED],
}


def numbers_in(cell):
    found = re.findall(r"(\d+(?:[,.]\d+)*) ?([KMG]iB|hours|)", cell)
    return [float(number.replace(",", "")) * UNITS[unit] for number, unit in found]


def test_every_value_is_the_codes():
    assert {name: numbers_in(value) for name, value, *_ in ROWS} == VALUES


def test_every_limit_that_is_counted_has_a_row():
    named = {name for *_, counted in ROWS for name in re.findall(r"`(?!loopwatch_)(\w+)`", counted)}
    assert named == set(limits.hits())
