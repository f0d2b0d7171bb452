"""The ring changes while traces are under way."""

import pytest

from tests.processor.replicas.cluster import contents_of
from tests.processor.replicas.runs import varied_runs
from tests.support.spans import batch, request
from tests.support.stores import store_of

pytestmark = pytest.mark.slow


def halves_of_moving_runs(cluster, before, after):
    """Each kind of run, cut at each of its spans."""

    def moves(spans):
        owners = []
        for cluster.ring in (before, after):
            owners.append(cluster.owner_of(spans[0].trace_id))
        return owners[0] is not owners[1]

    wanted = {(kind, cut) for kind, spans in enumerate(varied_runs()) for cut in range(1, len(spans))}
    while wanted:
        for kind, spans in enumerate(varied_runs()):
            cut = min((cut for its_kind, cut in wanted if its_kind == kind), default=0)
            if cut and moves(spans):
                wanted.remove((kind, cut))
                yield spans[:cut], spans[cut:]


@pytest.mark.parametrize("size", [2, 4])
def test_a_split_trace_gives_unknown_and_no_false_finding(cluster, size):
    replicas = cluster.start(max(3, size), drain="true")
    before, after = replicas[:3], replicas[:size]
    halves = list(halves_of_moving_runs(cluster, before, after))

    cluster.ring = before
    cluster.send(request([span for first, _ in halves for span in first]))
    cluster.flush()
    cluster.ring = after
    for leaving in replicas[size:]:
        leaving.stop()
    cluster.send(request([span for _, rest in halves for span in rest]))
    cluster.flush()
    cluster.stop()

    split, whole = cluster.stored(), contents_of(store_of([batch(first + rest) for first, rest in halves]))
    names = {first[0].trace_id: [[span.name for span in half] for half in (first, rest)] for first, rest in halves}
    true_findings = {(trace_id, code) for trace_id, _, code, *_ in whole["findings"]}
    assert [(row[2], names[row[0]]) for row in split["findings"] if (row[0], row[2]) not in true_findings] == []
    true_fates = {(trace_id, *fate) for trace_id, _, *fate, _, _ in whole["signals"]}
    true_fates |= {(trace_id, delivery, "unknown") for trace_id, delivery, _ in true_fates}
    fates = [(trace_id, *fate) for trace_id, _, *fate, _, _ in split["signals"]]
    assert [(fate[1:], names[fate[0]]) for fate in fates if fate[1] != "unknown" and fate not in true_fates] == []
    assert any(delivery == "unknown" for _, delivery, _ in fates)
    passed_over = {row[0] for row in whole["signals"]} - {row[0] for row in split["signals"]}
    # Without a tool's span, a result whose request went elsewhere looks like history.
    assert [names[trace_id] for trace_id in passed_over if "execute_tool" in str(names[trace_id])] == []
