"""Another emitter's call is judged by the HTTP, database and RPC spans below it."""

import pytest

from tests.support.spans import ABSENT, Trace, judge

OK, EMPTY = ("ok", None), ("empty", None)
STALE = '{"price": 12.5}'


def http(status=None, method="GET", url="https://user:SECRET@orders.test/v2/SECRET?key=SECRET", raises=None):
    fields = {"http.request.method": method, "url.full": url}
    return fields | ({"http.response.status_code": status} if status else {}), raises


def sql(statement, raises=None):
    return {"db.system": "postgresql", "db.statement": statement}, raises


def grpc(code):
    return {"rpc.system": "grpc", "rpc.service": "shop.Orders", "rpc.grpc.status_code": code}, "" if code == 0 else "x"


def judged(*requests, result="[]", name="find_parcel", inside=None, tool_fields=None):
    """`inside` gives the fields of a span between the call and its requests."""
    trace = Trace()
    agent = trace.agent()
    (call_id,) = agent.ask((name, {"order": "A17"}))
    fields = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id}
    fields |= {} if result is ABSENT else {"gen_ai.tool.call.result": result}
    call = trace.begin(f"execute_tool {name}", fields | (tool_fields or {}), agent.root)
    parent = call if inside is None else trace.begin("between", inside, call)
    for attributes, raises in requests:
        trace.span("request", attributes, parent, raises)
    if parent is not call:
        trace.end(parent)
    trace.end(call)
    agent.show(call_id, "[]" if result is ABSENT else result)
    return judge(agent.say("It will be there tomorrow.").end())


def message_of(report, code):
    return next(finding["message"] for finding in report.findings if finding["code"] == code)


@pytest.mark.parametrize("result", ["[]", STALE, ABSENT])
@pytest.mark.parametrize(
    ("request_", "reason", "cause"),
    [
        (http(503), "unavailable", "HTTP 503 from orders.test"),
        (
            ({"http.method": "GET", "net.peer.name": "old.test", "http.status_code": "429"}, None),
            "rate_limited",
            "HTTP 429 from old.test",
        ),
        (http(raises="httpx.ReadTimeout: SECRET"), "timeout", "ReadTimeout from orders.test"),
        (
            sql("SELECT 'SECRET'", "psycopg.errors.UndefinedTable: SECRET"),
            "exception",
            "UndefinedTable from postgresql",
        ),
        (grpc(14), "unavailable", "UNAVAILABLE from shop.Orders"),
    ],
)
def test_a_failed_request_fails_the_call(request_, reason, cause, result):
    report = judged(request_, result=result)
    assert report.outcomes == [("failed", reason)]
    assert f"after {cause}" in message_of(report, "FDB-003")
    assert "SECRET" not in str(report.json)
    assert report.fates[0][0] == "lost"


@pytest.mark.parametrize(
    "requests",
    [
        [http(503), http(200)],
        [http(raises="ConnectError: refused"), sql("SELECT 1")],
        [http(404, raises="HTTPError: 404")],
        [http(200, url="https://one.test"), http(200, url="https://two.test"), http(403, url="https://three.test")],
        [grpc(5)],
        [grpc(14), grpc(0)],
        [sql("INSERT INTO seen VALUES (1)", "UniqueViolation: duplicate key")],
        [http(200), http(500, "POST", "https://collector.test/v1/traces")],
    ],
)
def test_a_failure_that_was_made_up_for_and_an_answer_that_says_no(requests):
    report = judged(*requests, result=STALE)
    assert (report.outcomes, report.codes) == ([OK], [])


def test_a_success_before_the_failure_makes_up_for_nothing():
    assert judged(http(200), http(503)).outcomes == [("failed", "unavailable")]


def test_a_request_at_any_depth_counts():
    assert judged(http(503), inside={"code.function": "helper"}).outcomes == [("failed", "unavailable")]


@pytest.mark.parametrize("inside", [http(200)[0], {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small"}])
def test_what_the_other_side_or_a_models_client_got_over_does_not_count(inside):
    assert judged(sql("SELECT 1", "OperationalError: gone"), inside=inside).outcomes == [EMPTY]


def test_a_lost_write():
    report = judged(sql("INSERT INTO facts VALUES (1)", "DiskFull: no space"), result="Saved.", name="save_memory")
    assert {"FDB-003", "FDB-005"} <= set(report.codes)


def test_a_verdict_that_the_span_states_stands():
    assert judged(http(503), tool_fields={"loopwatch.outcome": "ok"}).outcomes == [OK]
