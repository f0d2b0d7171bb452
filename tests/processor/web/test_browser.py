"""The page in real Chromium, behind the server that the processor uses."""

import re
import time

import pytest
from playwright.sync_api import expect

from loopwatch_core.breakers.fleet.policy import BreakerId
from loopwatch_processor.common.access import Access
from loopwatch_processor.common.nanoseconds import HOUR
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.incidents.model import Coincidence, Symptom
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.incidents.repository import Incidents
from loopwatch_processor.report.as_html import html_report
from tests.processor.web.bad_day import bad_day
from tests.processor.web.chromium import MARKUP, PHONE, assert_markup_is_text, tab
from tests.processor.web.samples import THEN, blocked, long_run, misrouted, trace_of
from tests.support.incidents import run_at, runs_until, stored_incident
from tests.support.spans import ERROR, batch, run
from tests.support.stores import store_of

pytestmark = pytest.mark.slow


def marked_up():
    """The batches, and the id of the misrouted one's trace."""
    spans = misrouted(*(name + MARKUP for name in ("r", "f", "w", "t")), f"Error: {MARKUP}", conversation=MARKUP)
    origin = {"service": MARKUP, "service.version": MARKUP}
    return [batch(spans, **origin), blocked(MARKUP, MARKUP, **origin)], trace_of(spans)


def test_markup_stays_text_even_without_the_csp(browser, serve):
    batches, trace_id = marked_up()
    served = serve(*batches)
    (item,) = served.store.reviews.page(kind="blocked").items
    served.store.reviews.decide(item.id, "released", MARKUP, MARKUP)
    served.breakers.force_open(BreakerId(*[MARKUP] * 4), MARKUP, MARKUP, 600)
    chains = f"/chains/{trace_id}", f"/chains/{item.trace_id}"
    with tab(browser, served.url, bypass_csp=True) as page:
        for path in (
            f"/health?{THEN}",
            "/findings",
            "/findings?all=1",
            *chains,
            "/review",
            "/review?state=released",
            "/breakers",
        ):
            page.goto(path)
            assert_markup_is_text(page)
        page.goto("/findings")
        page.get_by_label("Service").fill(MARKUP)
        page.get_by_role("button", name="Filter").click()
        page.wait_for_url("**/findings?*")
        expect(page.get_by_label("Service")).to_have_value(MARKUP)
        assert_markup_is_text(page)


def test_from_an_alerts_link_the_broken_span_is_one_click_away(browser, serve):
    spans = long_run(240, failing={20, 70, 120, 170, 220})
    served = serve(batch(spans))
    broken = next(span.span_id.hex() for span in spans if span.name.endswith("tool_170"))
    with tab(browser, served.url) as page:
        page.goto(f"/findings?service=shop&environment=&tool=tool_170&{THEN}")
        page.get_by_role("link", name="tool_170 failed").first.click()
        expect(page.locator(".card.focus")).to_contain_text("tool_170")
        expect(page.locator(".card.focus")).to_be_in_viewport(ratio=0.9)
        assert page.get_by_role("link", name="Open the trace").get_attribute("href").endswith(f"span={broken}")


def test_a_reviewer_logs_in_and_releases_an_item_without_javascript(browser, serve):
    served = serve(blocked(), access=Access("agents", "admins"))
    login = {"username": "on call", "password": "admins"}
    with tab(browser, served.url, java_script_enabled=False, http_credentials=login) as page:
        page.goto("/review")
        page.get_by_label("Why").fill("only a policy")
        page.keyboard.press("Enter")  # must not decide
        page.get_by_role("button", name="Release").click()
        page.get_by_role("link", name="See it in its chain").click()
        expect(page.locator(".signals")).to_contain_text("Released by on call, so it is feedback for support again")
    (item,) = served.store.reviews.page("released").items
    assert item.note == "only a policy"


def test_the_keyboard_alone_gets_to_a_chain(browser, serve):
    spans = misrouted()
    with tab(browser, serve(batch(spans)).url) as page:
        page.goto("/")
        page.keyboard.press("Tab")
        expect(page.locator(":focus")).to_have_text("Skip to the content")
        page.keyboard.type("gf")
        page.wait_for_url("**/findings")
        page.keyboard.press("j")
        expect(page.locator(":focus")).to_have_css("outline-style", "solid")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text("writer got it instead")
        page.goto("/")
        page.keyboard.type(f"/{trace_of(spans)}\n")
        page.wait_for_url(f"**/chains/{trace_of(spans)}")


def test_a_dark_phone_gets_dark_pages_that_fit(browser, serve):
    spans = misrouted("路由" * 40, tool="a_long_name_" * 15)
    served = serve(batch(spans), blocked())
    served.breakers.force_open(BreakerId("shop", "prod", "a_long_name_" * 15), "on call", "rebuild", 600)
    with tab(browser, served.url, color_scheme="dark", viewport=PHONE) as page:
        for path in (
            "/",
            f"/health?{THEN}",
            "/findings",
            f"/chains/{trace_of(spans)}",
            "/review",
            "/breakers",
            "/runbooks",
        ):
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 25)")


def test_the_report_shows_one_view_at_a_time_from_one_file(browser, tmp_path):
    report = tmp_path / "report.html"
    report.write_text(html_report(store_of(marked_up()[0])), encoding="utf-8")
    with tab(browser, report.as_uri()) as page:
        page.goto(report.as_uri())
        assert_markup_is_text(page)
        expect(page.locator("h1:visible")).to_have_text("Incidents")
        page.get_by_role("link", name="Signal misrouted").click()
        expect(page.locator("h1:visible")).to_contain_text(f"r{MARKUP} had to hear of it")
        page.get_by_role("link", name="Review").click()
        expect(page.locator("h1:visible")).to_have_text("Review")


def test_first_chain_is_the_first_that_is_stored_and_not_the_first_of_the_period(browser, serve):
    now = time.time_ns()
    first, later = run_at(now - 72 * HOUR, ERROR), run_at(now - HOUR, ERROR)
    with tab(browser, serve(batch(first), batch(later)).url) as page:
        page.goto("/health")
        page.get_by_role("link", name="First chain").click()
        expect(page.locator(".facts")).to_contain_text(trace_of(first))


def test_a_mistyped_tool_is_refused_in_view_and_can_be_insisted_on(browser, serve):
    served = serve(batch(run(ERROR), **{"deployment.environment.name": "prod"}))
    for number in range(30):  # which push the form far down
        served.breakers.disable(BreakerId("shop", "prod", f"other_{number}"), "on call", "flaky")
    with tab(browser, served.url, refused=[400], java_script_enabled=False, viewport=PHONE) as page:
        page.goto("/breakers")
        for label, text in {"Tool": "find_parcle", "Who": "on call", "Why": "recall"}.items():
            page.get_by_label(label, exact=True).fill(text)
        page.get_by_role("button", name="Force open").click()
        expect(page.get_by_role("alert")).to_contain_text(
            "no call of find_parcle has been seen. Did you mean find_parcel?"
        )
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        page.get_by_label("The name is right").check()
        page.get_by_role("button", name="Force open").click()
        expect(page.get_by_role("alert")).to_contain_text("needs an expiry")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        assert {status.state for status in served.breakers.listing().breakers} == {"disabled"}
        page.get_by_label("Expires after").fill("10m")
        page.get_by_role("button", name="Force open").click()
        expect(page.get_by_role("status")).to_contain_text("is forced open")
        expect(page.get_by_role("status")).to_be_in_viewport()


def test_a_second_reviewer_is_told_that_the_first_decision_stands(browser, serve):
    served = serve(blocked())
    with tab(browser, served.url, refused=[409]) as page:
        page.goto("/review")
        served.store.reviews.decide(served.store.reviews.page().items[0].id, "released", "first", "only a policy")
        page.get_by_label("Who").fill("second")
        page.get_by_label("Why").fill("no card number in it")
        page.get_by_role("button", name="Release").click()
        told = "Yours was not recorded It was already released by first: only a policy This was your reason:no card"
        expect(page.get_by_role("alert")).to_contain_text(told)


def test_a_double_click_decides_one_item(browser, serve):
    served = serve(*(blocked() for _ in range(8)))
    with tab(browser, served.url) as page:
        page.goto("/review")
        page.get_by_label("Who").first.fill("on call")
        page.get_by_role("button", name="Confirm").first.click()
        expect(page.get_by_role("status")).to_contain_text("Confirmed")
        # The second click, at the moment the next page shows, however slow this machine is.
        moved = "at => document.getAnimations().forEach(each => { each.pause(); each.currentTime = at })"
        page.add_init_script(f"addEventListener('DOMContentLoaded', () => ({moved})(400))")
        page.reload()
        box = page.get_by_role("button", name="Confirm").first.bounding_box()
        page.evaluate("addEventListener('submit', event => { event.preventDefault(); window.sent = true })")
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        assert page.evaluate("window.sent") is None
        page.evaluate("document.getAnimations().forEach(each => each.finish())")
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        assert page.evaluate("window.sent") is True
    assert len(served.store.reviews.page("confirmed").items) == 1


def test_no_failure_is_split_across_two_pages(browser, serve):
    with tab(browser, serve(*map(batch, runs_until(time.time_ns(), *[ERROR] * 5))).url) as page:
        page.goto("/findings?limit=5")  # each failure has two findings
        expect(page.locator(".findings tbody tr").filter(has_text="with FDB-001")).to_have_count(3)
        page.get_by_role("link", name="Older").click()
        expect(page.locator(".findings tbody tr")).to_have_count(2)
        expect(page.locator(".findings tbody tr").filter(has_text="with FDB-001")).to_have_count(2)


def test_each_link_of_the_health_page_lists_what_it_counted(browser, serve):
    drill = {"deployment.environment.name": "drill"}
    runs = [batch(run(result), **resource) for result in ("null", "null", ERROR) for resource in ({}, drill)]
    with tab(browser, serve(*runs).url) as page:
        page.goto(f"/health?{THEN}")
        expect(page.locator("[data-stage=delivered] li").filter(has_text="lost")).to_have_text("lost2")
        page.get_by_role("link", name="lost").click()
        expect(page.locator(".findings tbody tr")).to_have_count(2)
        expect(page.locator(".findings tbody tr").filter(has_text="returned None")).to_have_count(2)
        page.go_back()
        page.get_by_role("link", name="Silent failure").click()
        expect(page.locator(".groups .amount a")).to_have_text(["3 times"])


@pytest.mark.parametrize("has_script", [True, False])
def test_on_a_phone_the_break_opens_in_view(browser, serve, has_script):
    with tab(browser, serve(batch(misrouted())).url, viewport=PHONE, java_script_enabled=has_script) as page:
        page.goto("/findings?code=FDB-006")
        page.get_by_role("link", name="find_parcel failed").click()
        expect(page.get_by_label("The break")).to_contain_text("Feedback for routerNever arrived")
        expect(page.get_by_label("The break")).to_be_in_viewport(ratio=1)
        if has_script:
            box = page.locator(".card.its-fate").bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] <= PHONE["width"]


def test_a_bad_time_keeps_the_form_and_what_was_typed(browser, serve):
    with tab(browser, serve(batch(run(ERROR))).url, refused=[400]) as page:
        for path in ("/findings?", "/health?", "/?", "/steps/history?tool=find_parcel&"):
            page.goto(f"{path}service=shop&since=soon")
            expect(page.get_by_role("alert")).to_contain_text("'soon' is not a time")
            expect(page.get_by_label("Since")).to_have_value("soon")
            page.get_by_label("Since").fill("2023-11-14")
            page.keyboard.press("Enter")
            page.wait_for_url("**since=2023-11-14*")
            assert ("service=shop" in page.url, page.get_by_role("alert").count()) == (True, 0)


def broken_shop(serve):
    served = serve()
    bad_day(served.store.database, hours=2, bad_minutes=6)
    return served


def test_from_the_first_page_one_click_shows_what_failed_below_the_call(browser, serve):
    served = broken_shop(serve)
    (incident,) = Incidents(served.store.database).find(step="refund")
    with tab(browser, served.url) as page:
        page.goto("/")
        card = page.locator(".incident").filter(has_text="refund: failed")
        for words in (
            "usually 0%",
            f"{incident.conversations}conversations hit",
            "HTTP 503 from payments",
            "2.4.0",
            "Restore",
        ):
            expect(card).to_contain_text(words)
        band, bar = (card.locator(f"rect.{name}").first.bounding_box() for name in ("band", "unusual"))
        assert bar["y"] < band["y"] - 40
        card.get_by_role("link", name="First bad chain").click()
        expect(page.get_by_label("The break")).to_contain_text("Below the callHTTP 503 from payments")
        expect(page.locator(".card.focus")).to_contain_text("HTTP 503 from payments")
        assert incident.first_trace_id in page.url
        page.get_by_role("link", name="its history").click()
        expect(page.locator("#versions tbody tr").last).to_contain_text(re.compile(r"2\.3\.1\s*50\s*0%"))
        expect(page.locator("#reasons")).to_contain_text("unavailable")
        page.set_viewport_size(PHONE)
        for path in ("/", f"/incidents/{incident.id}", "/steps", "/steps/history?tool=refund"):
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path


def test_an_incident_is_acknowledged_muted_and_accepted_without_javascript(browser, serve):
    served = serve()
    incident = stored_incident(served.store.database)
    with tab(browser, served.url, refused=[400], java_script_enabled=False) as page:
        page.goto("/")
        page.get_by_role("link", name="Respond").click()
        page.get_by_label("Who").fill("on call")
        page.get_by_label("Why").fill("rolling back")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.get_by_role("status")).to_contain_text("Acknowledged by on call")
        page.get_by_label("For how long").select_option("4h")
        page.get_by_role("button", name="Mute").click()
        expect(page.locator("h1")).to_contain_text("muted")
        muted = Incidents(served.store.database).get(incident.id)
        assert round((muted.muted_until - muted.history[-1].at) / HOUR, 1) == 4
        page.get_by_role("button", name="Accept as normal").click()
        expect(page.get_by_role("alert")).to_contain_text("Say why")
        page.get_by_label("Why").fill("the API is gone")
        page.get_by_role("button", name="Accept as normal").click()
        expect(page.locator(".history")).to_contain_text("Accepted by on call the API is gone")
        expect(page.locator(".history")).to_contain_text("Acknowledged by on call rolling back")
        expect(page.locator("main button")).to_have_count(0)


def test_a_false_alarm_is_marked_from_its_incident_and_counted_again(browser, serve):
    served = broken_shop(serve)
    with tab(browser, served.url) as page:
        page.goto("/")
        page.get_by_role("link", name="refund: failed").click()
        expect(page.locator(".correction")).to_contain_text("tools: {refund: {ignore_rules: [dependency.failed]}}")
        page.get_by_label("Who").fill("on call")
        page.get_by_label("Why").fill("it is queued")
        page.get_by_role("button", name="Mark as a false alarm").click()
        expect(page.locator("h1")).to_contain_text("resolved")
        page.goto("/findings?tool=refund&code=FDB-003")
        expect(page.locator("main")).to_contain_text("No finding matches")
        expect(page.locator("table")).to_contain_text("it is queuedby on call")
        page.get_by_role("button", name="Count it again").click()
        expect(page.locator(".groups")).to_contain_text("after HTTP 503 from payments")


def test_the_text_of_an_incident_stays_text(browser, serve):
    served = serve()
    names = dict.fromkeys(("service", "environment", "tenant", "agent", "step", "summary", "caught"), MARKUP)
    symptom = Symptom(*[MARKUP] * 6, Share(0, 9), Share(9, 9))
    incident = stored_incident(
        served.store.database, changed=[Coincidence(*[MARKUP] * 3, 1)], symptoms=[symptom], **names
    )
    IncidentOperations(served.store.database).acknowledge(incident.id, MARKUP, MARKUP)
    with tab(browser, served.url, bypass_csp=True) as page:
        for path in ("/", f"/incidents/{incident.id}"):
            page.goto(path)
            assert_markup_is_text(page)
        page.get_by_role("link", name="History of the step").click()
        expect(page.locator("h1")).to_have_text(MARKUP)
        assert_markup_is_text(page)


def test_a_reader_sees_no_button_that_changes_anything(browser, serve):
    served = serve(blocked(), batch(run(ERROR)), access=Access("agents", "admins", "readers"))
    incident = stored_incident(served.store.database)
    for token, has_forms in (("readers", False), ("admins", True)):
        with tab(browser, served.url, http_credentials={"username": "on call", "password": token}) as page:
            for path in (f"/incidents/{incident.id}", "/findings", "/review", "/breakers"):
                page.goto(path)
                assert bool(page.locator("form[method=post]").count()) == has_forms, path
            assert page.get_by_role("link", name="Log in as the admin").count() == (not has_forms)
