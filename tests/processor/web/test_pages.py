import re
import time
from html import unescape

import pytest
from sqlalchemy import text

from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.alerts.runbooks import entries
from loopwatch_processor.fleet.breakers.fleet import Fleet
from tests.processor.web.samples import THEN, blocked, client_of, misrouted, text_of, trace_of
from tests.support.incidents import runs_until
from tests.support.spans import ADMISSION, ERROR, GOOD, batch, run
from tests.support.stores import store_of


def link_named(response, words):
    return unescape(re.search(rf'href="([^"]*)"[^>]*>{words}', response.text)[1])


def test_an_empty_store_says_how_to_begin():
    client = client_of(store_of([]), grpc="localhost:5317")
    assert "LOOPWATCH_ENDPOINT=localhost:5317 loopwatch run" in text_of(client.get("/"))
    assert "No findings" in text_of(client.get("/findings"))
    assert "Nothing waits for review" in text_of(client.get("/review"))


def test_an_empty_period_offers_the_one_that_has_data():
    client = client_of(store_of([batch(run(GOOD, ERROR, answer=ADMISSION))]))
    shown = text_of(client.get(link_named(client.get("/"), "Show that period")))
    assert "Feedback return rate 100% meets 60% 1 of 1 signal · coverage 100%" in shown
    assert "Tool success rate 50.0% below 80%" in shown
    assert "Memory write success rate no data" in shown


def test_top_findings_put_errors_first_and_leave_out_tags():
    client = client_of(store_of([batch(run(ERROR)), batch(run(ERROR)), batch(misrouted())]))
    codes = re.findall(r"FDB-\d+", text_of(client.get(f"/health?{THEN}")))
    assert list(dict.fromkeys(codes)) == ["FDB-006", "FDB-009", "FDB-003"]


def test_the_overview_narrows_to_a_service_and_leaves_out_drills():
    drill = {"deployment.environment.name": "drill"}
    client = client_of(store_of([batch(run(GOOD)), batch(run(GOOD), service="desk"), batch(run(ERROR), **drill)]))
    assert "2 runs" in text_of(client.get(f"/health?{THEN}"))
    assert "1 run," in text_of(client.get(f"/health?{THEN}&service=desk"))
    assert "Failure ignored" in text_of(client.get(f"/health?{THEN}&environment=drill"))
    assert "Nothing matches" in text_of(client.get(f"/health?{THEN}&service=gone"))


def test_an_alerts_link_may_leave_filters_empty_and_offers_more_time():
    client = client_of(store_of([batch(run(ERROR))]))
    nothing = client.get("/findings?service=shop&environment=&tool=find_parcel&agent=&code=&since=1h")
    assert "No finding matches" in text_of(nothing)
    assert "Failure ignored FDB-009" in text_of(client.get(link_named(nothing, "Look at any time")))


def test_paging_keeps_the_filter():
    client = client_of(store_of(map(batch, runs_until(time.time_ns(), *[ERROR] * 60))))
    first = client.get("/findings?code=FDB-003&all=1")
    second = client.get(link_named(first, "Older"))
    assert [page.text.count("data-row") for page in (first, second)] == [50, 10]


def test_a_chain_tells_of_the_finding_that_was_asked_for():
    spans = misrouted()
    client = client_of(store_of([batch(spans)]))

    def headline(query):
        return re.search(r"<h1[^>]*>(.*)</h1>", client.get(f"/chains/{trace_of(spans)}{query}").text)[1]

    assert headline("").endswith("router had to hear of it, and writer got it instead")
    assert headline("?code=FDB-003").endswith("nothing told the framework")
    shown = text_of(client.get(f"/chains?id={trace_of(spans)}", follow_redirects=True))
    assert all(words in shown for words in (CATALOGUE["FDB-006"].fix[:40], CATALOGUE["FDB-006"].cause, ERROR))


@pytest.mark.parametrize(
    ("trace_url", "expected"),
    [
        (
            "https://jaeger.example/trace/{trace_id}?uiFind={span_id}",
            r"https://jaeger.example/trace/\w{32}\?uiFind=\w{16}",
        ),
        ("http://grafana.example/explore?q=%22%7Btrace_id%7D%22", r"http://grafana.example/explore\?q=%22\w{32}%22"),
        ("javascript:alert('{trace_id}')", None),
        (None, None),
    ],
)
def test_only_a_web_address_links_to_the_trace_backend(trace_url, expected):
    spans = run(ERROR)
    page = client_of(store_of([batch(spans)]), trace_url=trace_url).get(f"/chains/{trace_of(spans)}")
    assert re.fullmatch(expected, link_named(page, "Open the trace")) if expected else "↗" not in page.text


def test_a_released_item_is_feedback_again_and_counts_as_a_false_block(database):
    store = store_of([blocked(), blocked()], database)
    client, (first, second) = client_of(store), store.reviews.page().items
    assert client.post(f"/review/{first.id}/release", data={"who": " "}).status_code == 400
    client.post(f"/review/{first.id}/release", data={"who": "on call", "why": "only a policy"})
    queue = client.post(f"/review/{second.id}/confirm", data={"who": "on call"}, follow_redirects=True)
    assert "0 1 1 0 50.0%" in text_of(queue)
    assert "so it is feedback for support again" in text_of(client.get(f"/chains/{first.trace_id}"))
    assert "feedback for support again" not in text_of(client.get(f"/chains/{second.trace_id}"))
    late = client.post(f"/review/{first.id}/confirm", data={"who": "another"})
    assert (late.status_code, "already released by on call" in late.text) == (409, True)


def test_a_block_that_is_meant_is_not_drawn_as_a_break():
    store = store_of([blocked(content=None)], rules=Rules(expected=frozenset({"card_filter"})))
    page = client_of(store).get(f"/chains/{store.reviews.page('expected').items[0].trace_id}")
    assert ("Blocked on purpose" in page.text, "breaks here" in page.text) == (True, False)


def test_a_breaker_is_opened_disabled_and_reset_with_who_and_why(database):
    operations = Fleet(Settings(), database).operations
    client = client_of(store_of([], database), breakers=operations)
    form = {"tool": "search", "service": "shop", "environment": "prod", "who": "on call", "why": "index rebuild"}
    form["anyway"] = "on"
    for lasting, complaint in (("", "needs an expiry"), ("soon", "is not a duration")):
        refused = client.post("/breakers/open", data=form | {"lasting": lasting})
        assert (refused.status_code, complaint in refused.text, "index rebuild" in refused.text) == (400, True, True)
    opened = client.post("/breakers/open", data=form | {"lasting": "10m"}, follow_redirects=True)
    assert "is forced open. 0 of 0 connected agents will obey" in text_of(opened)
    (status,) = operations.listing().breakers
    assert status.until - status.since == pytest.approx(600)
    for verb in ("disable", "reset"):
        client.post(f"/breakers/{verb}", data=form)
    history = [(change.state, change.who, change.why) for change in operations.history()]
    assert history == [(state, "on call", "index rebuild") for state in ("closed", "disabled", "forced_open")]
    assert "disabled → closed index rebuild by on call" in text_of(client.get("/breakers"))


def test_every_alert_and_finding_has_its_anchor_in_the_runbooks():
    anchors = re.findall(r'<article[^>]* id="([^"]+)"', client_of(store_of([])).get("/runbooks").text)
    assert anchors == [name.lower() for name in (*entries(), *CATALOGUE)]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/findings?since=soon", 400, "'soon' is not a time"),
        ("/findings?since=1h&until=2h", 400, "must be earlier"),
        ("/findings?code=six", 400, "not a finding's code"),
        ("/findings?after=x", 400, "an earlier page"),
        ("/review?state=lost", 400, "must be one of pending"),
        ("/chains/nonsense", 400, "not a trace id"),
        ("/chains?id=//elsewhere.example", 400, "not a trace id"),
        ("/chains/" + "ab" * 16, 404, "leaves only counts"),
        ("/breakers", 404, "no breakers here"),
        ("/static/../app.py", 404, "nothing at this address"),
        ("/review/abcd/release", 405, "not allowed"),
    ],
)
def test_a_bad_request_gets_a_page_that_names_the_cause(path, status, words):
    response = client_of(store_of([])).get(path)
    assert (response.status_code, response.mimetype) == (status, "text/html")
    assert words in text_of(response)


def test_a_database_that_fails_gives_503_and_the_runbooks_still_work(database):
    client = client_of(store_of([], database))
    with database.write() as connection:
        connection.execute(text("ALTER TABLE findings RENAME TO gone"))
    page, api = client.get("/findings"), client.get("/api/v1/findings")
    assert (page.status_code, api.status_code, client.get("/runbooks").status_code) == (503, 503, 200)
    assert "The store cannot be reached" in page.text
    assert api.json["error"].startswith("Cannot read the store")


def test_a_name_cannot_turn_the_text_around_it_backwards():
    page = client_of(store_of([batch(run({"result": ERROR, "name": "a\u202e<b>"}))])).get("/findings")
    assert ("\u202e" in page.text, "a\\u202e&lt;b&gt;" in page.text) == (False, True)
