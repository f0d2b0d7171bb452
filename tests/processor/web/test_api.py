import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common.access import Access
from tests.processor.test_periods import in_berlin  # noqa: F401
from tests.processor.web.samples import blocked, client_of, misrouted, trace_of
from tests.support.spans import ERROR, GOOD, batch, judge_batches, run
from tests.support.stores import store_of


def test_findings_are_filtered_and_paged(database):
    batches = [batch(run(ERROR)) for _ in range(5)] + [batch(misrouted(conversation="c-7"), service="desk")]
    client = client_of(store_of(batches, database))

    def found(**query):
        return client.get("/api/v1/findings", query_string=query).json

    first = found(code="fdb-009", limit=3)
    second = found(code="FDB-009", limit=3, after=first["next"])
    assert (len({item["trace_id"] for item in first["items"] + second["items"]}), second["next"]) == (5, None)
    for query in ({"service": "desk"}, {"conversation": "c-7"}, {"agent": "finder", "tool": "find_parcel"}):
        assert [item["code"] for item in found(code="FDB-006,FDB-009", **query)["items"]] == ["FDB-006"]
    assert found(since="1h")["items"] == found(tool="\0")["items"] == []


@pytest.mark.parametrize(
    ("since", "count"), [("2023-11-14T23:00+01:00", 1), ("2023-11-14T23:00:00.000Z", 0), ("2023-11-14 23:00", 0)]
)
def test_a_zone_may_be_typed_into_the_address_as_it_is(since, count):
    client = client_of(store_of([batch(run(ERROR))]))  # at 22:13 UTC
    assert len(client.get(f"/api/v1/findings?code=FDB-009&since={since}").json["items"]) == count


def test_a_chain_comes_with_its_signals():
    spans = misrouted()
    (signal,) = client_of(store_of([batch(spans)])).get(f"/api/v1/chains/{trace_of(spans)}").json["signals"]
    assert (signal["feedback_to"], signal["delivery"], signal["heard_by"]) == ("router", "misrouted", "writer")


def test_the_summary_agrees_with_analyze():
    batches = [batch(run(GOOD, ERROR)), batch(misrouted()), batch(run("null")), blocked()]
    summary = client_of(store_of(batches)).get("/api/v1/summary").json
    assert summary["health"] == judge_batches(batches).json["health"]
    assert summary["funnel"]["delivered"] == {"delivered": 1, "misrouted": 1, "lost": 1, "quarantined": 1}
    assert [place["code"] for place in summary["findings"][:2]] == ["FDB-007", "FDB-006"]


@pytest.mark.parametrize(("expected", "rate"), [((), 0.5), (("card_filter",), 1.0)])
def test_a_rule_that_is_meant_to_block_is_left_out_of_the_return_rate(expected, rate):
    store = store_of([batch(run(ERROR)), blocked(content=None)], rules=Rules(expected=frozenset(expected)))
    assert client_of(store).get("/api/v1/summary").json["health"]["feedback_return_rate"]["rate"] == rate


def test_only_the_admin_reads_what_was_decided(database):
    batches = [blocked(content="one"), blocked(content="two"), blocked(), batch(run(ERROR))]
    store = store_of(batches, database, Rules(review_surprises=True))
    client = client_of(store, Access("agents", "admins"))
    admin, agent = ({"Authorization": f"Bearer {token}"} for token in ("admins", "agents"))
    ids = {item["content"]: item["id"] for item in client.get("/api/v1/quarantine", headers=admin).json["items"]}
    for content, verb in (("one", "release"), ("two", "confirm"), (None, "release")):
        client.post(f"/api/v1/quarantine/{ids[content]}/{verb}", json={"who": "on call", "why": "read"}, headers=admin)

    def released(query):
        listed = client.get(f"/api/v1/quarantine?state=released&kind=blocked&{query}", headers=admin).json["items"]
        return [item["content"] for item in listed]

    assert released("") == released("service=shop") == ["one"]
    assert released("service=desk") == released("conversation=other") == []
    assert client.get("/api/v1/quarantine?state=released", headers=agent).status_code == 403
    item = client.get(f"/api/v1/quarantine/{ids['two']}", headers=admin).json
    assert (item["state"], item["who"], item["why"]) == ("confirmed", "on call", "read")
    assert client.get("/api/v1/quarantine/rules", headers=admin).json["items"][0]["false_share"] == 0.5


def test_a_decision_needs_a_name_and_the_first_one_stands():
    store = store_of([blocked()])
    client, path = client_of(store), f"/api/v1/quarantine/{store.reviews.page().items[0].id}"
    for body in (b"", b"{", b"[]", b'{"who": 1}', b'{"by": "me"}', b'{"who": "\xff"}'):
        assert client.post(f"{path}/release", data=body).status_code == 400
    assert client.post(f"{path}/release", data=b" " * 100_000).status_code == 413
    assert client.post(f"{path}/release", auth=("on call", "")).json["who"] == "on call"
    assert client.post(f"{path}/release", json={"who": "another"}).json["who"] == "on call"
    assert client.post(f"{path}/confirm", json={"who": "another"}).status_code == 409


def test_diff_compares_two_versions():
    versions = {"1": GOOD, "2": ERROR}
    batches = [batch(run(result), **{"service.version": name}) for name, result in versions.items() for _ in range(30)]
    found = client_of(store_of(batches)).get("/api/v1/diff?baseline_version=1&candidate_version=2").json
    assert (found["changes"][0]["direction"], found["changes"][0]["step"]) == ("worse", "find_parcel")


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("findings?tol=x", 400, "'tol' is not a parameter"),
        ("findings?limit=0", 400, "from 1 to 1000"),
        ("findings?limit=²", 400, "from 1 to 1000"),
        ("quarantine?kind=x", 400, "blocked, surprise"),
        ("quarantine/abcd", 404, "no such item"),
        ("chains/abcdef", 404, "No chain"),
        ("summary?until=never", 400, "not a time"),
        ("nothing", 404, "nothing at this address"),
    ],
)
def test_an_error_is_json_that_names_the_cause(path, status, words):
    response = client_of(store_of([])).get(f"/api/v1/{path}")
    assert response.status_code == status
    assert words in response.json["error"]


def test_a_time_without_a_zone_is_utc_in_every_form_and_route():
    client = client_of(store_of([batch(run(ERROR))]))  # at 22:13 UTC
    assert client.get("/api/v1/findings?until=2023-11-14t22:30").json["items"]
    for query in ("at=2023-11-14T22:00", "at=2023-11-14T23:00+01:00", "candidate=2023-11-14 22:00.."):
        assert "until 2023-11-14 22:00 UTC) has no runs" in client.get(f"/api/v1/diff?{query}").json["error"]


def test_the_filters_are_those_of_the_command():
    stamped = run({"result": ERROR, "fields": {"loopwatch.policy.version": "prompt@3"}})
    client = client_of(store_of([batch(stamped), batch(run(ERROR))]))
    (found,) = client.get("/api/v1/findings?code=9&policy=prompt@3").json["items"]
    assert (found["code"], found["trace_id"]) == ("FDB-009", trace_of(stamped))
