"""Whether the first page's green can be trusted, and what it says of each kind of incident."""

import re
import time

import pytest
from sqlalchemy import update

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common.nanoseconds import HOUR
from loopwatch_processor.compare.measures import TYPES
from loopwatch_processor.compare.sequential import Point
from loopwatch_processor.incidents.detection import Detection
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.incidents.repository import Incidents
from loopwatch_processor.store.schema import incident_slices
from loopwatch_processor.web.plot import plot_of_incident
from loopwatch_processor.web.watched import longest_pause
from tests.processor.web.samples import client_of, text_of, trace_of
from tests.support.incidents import ending_at, run_at, runs_until, stored_incident
from tests.support.spans import ABSENT, ERROR, GOOD, SECOND, Trace, batch, key_values
from tests.support.stores import store_of

GREEN = "Nothing is worse than usual"


def after_detection(runs, database=None, at=None):
    store = store_of(map(batch, runs), database)
    Detection(store.database, Rules(), lambda: at or time.time_ns()).catch_up()
    return store


def first_page(store, query=""):
    return text_of(client_of(store).get(f"/{query}"))


def test_green_says_what_is_watched(database):
    store = after_detection(runs_until(time.time_ns(), *[GOOD] * 45), database)
    assert all(words in first_page(store) for words in (GREEN, "3 steps of 1 agent", "Runs are arriving From shop"))
    assert "refund tool of support shop 0% 45" in text_of(client_of(store).get("/steps?name=REF"))
    assert "Nothing is being watched" in first_page(store, "?service=desk")


@pytest.mark.parametrize(
    ("results", "ago", "came_late", "doubt"),
    [
        ([GOOD] * 5, 0, False, "It is still learning what is usual"),
        ([ABSENT] * 45, 0, False, "Most results of refund are not in the spans"),
        ([GOOD, ERROR, ERROR] * 15, 0, False, "have always been common at refund"),
        ([GOOD] * 45, 3 * HOUR, False, "Nothing has come from shop for 3 h"),
        ([GOOD] * 45, 3 * HOUR, True, "All runs of shop were over 15 min old"),
    ],
)
def test_there_is_no_green_while_there_is_a_doubt(results, ago, came_late, doubt):
    end = time.time_ns() - ago
    runs = []
    for left, result in enumerate(reversed(results)):
        trace = Trace()
        agent = trace.agent().call(result, "refund", shown=ABSENT if result is ABSENT else result)
        spans = agent.say("Sorry, I could not.").end()
        for span in spans if result is ABSENT else ():  # as with content capture off
            kept = [field for field in span.attributes if not field.key.endswith(".messages")]
            del span.attributes[:]
            span.attributes.extend(kept)
        runs.insert(0, ending_at(end - left * SECOND, trace, spans))
    shown = first_page(after_detection(runs, at=None if came_late else end))
    assert (doubt in shown, GREEN in shown, "does not show that all is well" in shown) == (True, False, True), shown


def test_there_is_no_green_while_the_detector_is_behind_or_an_incident_is_muted():
    store = after_detection(runs_until(time.time_ns(), *[GOOD] * 45))
    incident = stored_incident(store.database)
    assert "1 going on" in first_page(store, "?since=30d&until=20d")
    IncidentOperations(store.database).mute(incident.id, 600, "on call")
    assert "No incident is open, but 1 is muted" in first_page(store)
    store_of([batch(run_at(time.time_ns()))], store.database)
    with store.database.write() as connection:
        connection.execute(update(incident_slices).values(stored_at=int(time.time()) - 600))
    assert "Runs have waited for 10 min" in first_page(store)


@pytest.mark.parametrize(("hours", "is_green"), [([600, 600, 600], False), ([600, 5, 600], True), ([600], True)])
def test_half_an_hour_of_silence_is_a_doubt_only_for_a_service_that_is_always_busy(hours, is_green):
    pause = longest_pause([Point(number * HOUR, 0, runs) for number, runs in enumerate(hours)])
    assert (pause > HOUR / 2) == is_green


def test_crashing_runs_have_a_chain_though_they_have_no_finding():
    now = time.time_ns()
    crashes = [run_at(now - left * SECOND, raises="KeyError: 'city'") for left in range(8, 0, -1)]
    store = after_detection([*runs_until(now - 10 * SECOND, *[GOOD] * 45), *crashes])
    client = client_of(store)
    address = re.search(r'href="([^"#]*)[^>]*>First bad chain', client.get("/").text)[1]
    assert trace_of(crashes[0]) in address
    assert "support: failed: exception, KeyError" in text_of(client.get(address))


def test_a_chain_shows_a_reply_that_was_cut():
    agent = Trace().agent()
    agent.chat({"type": "text", "content": "Your parcel is in"}).attributes.extend(
        key_values({"gen_ai.response.finish_reasons": "length"})
    )
    spans = agent.end()
    shown = text_of(client_of(store_of([batch(spans)])).get(f"/chains/{trace_of(spans)}"))
    assert all(words in shown for words in ("scripted reply cut by the token limit", "FDB-019"))


def test_every_measure_has_a_cause_and_a_fix():
    store = store_of([])
    client = client_of(store)
    for number, measure in enumerate([*TYPES, "of_a_newer_release"]):
        value = "FDB-010" if measure == "finding" else ""
        incident = stored_incident(store.database, id=f"{number:012x}", measure=measure, value=value)
        assert re.search(r"Likely cause \w.* Check \w.* Fix \w", text_of(client.get(f"/incidents/{incident.id}")))
    assert client.get("/").text.count("data-row") == len(TYPES) + 1


def test_ten_bad_minutes_are_as_plain_as_the_day_before_them():
    began = 100 * HOUR
    series = [Point(began - left * HOUR, 1, 50) for left in range(24, 0, -1)]
    series += [Point(began + minute * 60 * SECOND, 15 * (minute < 8), 20) for minute in range(10)]
    fields = {"began": began, "last_seen": began + 480 * SECOND, "usual_limit": 0.06, "series": series}
    plot = plot_of_incident(stored_incident(store_of([]).database, **fields))
    assert [bar.is_unusual for bar in plot.bars] == [False] * 24 + [True] * 8 + [False] * 2
    assert (plot.band, plot.bars[24].height, round(plot.bars[-1].x + plot.bars[-1].width)) == (6, 75, 100)
    assert sum(bar.width for bar in plot.bars if bar.is_unusual) > 40


def test_whoever_comes_second_is_told_and_a_repeat_is_not():
    store = store_of([])
    client, address = client_of(store), f"/incidents/{stored_incident(store.database).id}"
    first, second = {"who": "first", "why": "on it"}, {"who": "second", "why": "me too"}
    assert [client.post(f"{address}/acknowledge", data=first).status_code for _ in range(2)] == [303, 303]
    late = client.post(f"{address}/acknowledge", data=second)
    assert (late.status_code, "already acknowledged by first: on it" in text_of(late)) == (409, True)
    assert client.post(f"{address}/mute", data=first | {"for": "soon"}).status_code == 400
    client.post(f"{address}/accept", data=first)
    for verb in ("mute", "accept", "false-alarm"):
        late = client.post(f"{address}/{verb}", data=second | {"for": "1h", "code": "FDB-003"})
        assert (late.status_code, "me too" in late.text) == (409, True)
    assert [entry.who for entry in Incidents(store.database).find()[0].history] == ["", "first", "first"]


def test_a_steps_history_and_its_grouped_findings(database):
    now = time.time_ns()
    results = enumerate((ERROR, GOOD, "null", GOOD))
    store = store_of([batch(run_at(now - 20 * HOUR * n, each, tool="find_parcel")) for n, each in results], database)
    client = client_of(store)
    for since, words in (("1h", "Failed 1 of 1 call"), ("24h", "Failed 1 of 2 calls"), ("7d", "Failed 2 of 4 calls")):
        assert words in text_of(client.get(f"/steps/history?service=shop&tool=find_parcel&since={since}"))
    assert "Failed 0 of 4 runs" in text_of(client.get("/steps/history?agent=support&since=30d"))
    assert "No calls in this period" in text_of(client.get("/steps/history?tool=find_parcel&until=2001-01-01"))
    assert "returned None" in text_of(client.get("/findings?delivery=lost"))
    assert "returned None" in text_of(
        client.get("/findings/first?tool=find_parcel&code=FDB-003", follow_redirects=True)
    )
    grouped = text_of(client.get("/findings")).partition("More filters")[2]
    assert (grouped.count("FDB-003"), "2 times" in grouped, "FDB-001" in grouped) == (1, True, False)
    assert "By the rule en.error_label" in grouped
    form = {"code": "FDB-003", "service": "shop", "tool": "find_parcel", "who": "on call", "why": "it quotes errors"}
    assert "it quotes errors by on call" in text_of(
        client.post("/findings/false-alarms", data=form, follow_redirects=True)
    )
    assert client.post("/findings/false-alarms", data=form | {"who": "second"}).status_code == 409
