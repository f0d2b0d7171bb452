import re

from tests.support.serving import loopwatch


def test_the_demo_finds_each_fault_that_span_status_misses(tmp_path):
    # The user's own settings must not reach the demo's agent or its processor.
    status, out, err = loopwatch("demo", cwd=tmp_path, LOOPWATCH_SETTLE="1h", OTEL_SDK_DISABLED="true")
    assert (status, err, list(tmp_path.iterdir())) == (0, "", [])

    def before_and_after(row):
        cells = re.split(r"\s{2,}", next(line for line in out.splitlines() if re.search(row, line)))
        return [float(re.match(r"[\d.]+", cell)[0]) for cell in cells[-2:]]

    assert before_and_after("spans with ERROR") == [0, 0]
    for rate in ("Right answers", "feedback return rate", "memory write success rate"):
        before, after = before_and_after(rate)
        assert before >= 95 > 70 > after
    for fault in ("FDB-003.*get_order", "FDB-008.*track_parcel", "FDB-007.*search_policies", "FDB-005", "FDB-006"):
        before, after = before_and_after(fault)
        assert before == 0 < after
