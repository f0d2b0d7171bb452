"""The page in real Chromium, behind the server that the processor uses."""

import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from loopwatch_core.breakers.fleet.policy import BreakerId
from loopwatch_core.config import Settings
from loopwatch_processor.common.access import Access
from loopwatch_processor.fleet.breakers.fleet import Fleet
from loopwatch_processor.report.as_html import html_report
from loopwatch_processor.store.database import Database
from loopwatch_processor.transport.listen import HttpServer, ListenAddress
from loopwatch_processor.web import site
from tests.processor.web.samples import THEN, blocked, long_run, misrouted, trace_of
from tests.support.spans import batch
from tests.support.stores import store_of

pytestmark = pytest.mark.slow

MARKUP = "\"'></title></svg></pre><img src=/x onerror=ran=1><script>ran=1</script>{{7*7}}"
_QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --disable-gpu"
_PATIENCE = 30_000


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    expect.set_options(timeout=_PATIENCE)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET.split()) as it,
    ):
        yield it


class Served:
    def __init__(self, folder, batches, access=None):
        settings = Settings(data=str(folder), trace_url="http://127.0.0.1/trace/{trace_id}?span={span_id}")
        self.store = store_of(batches, Database.open(settings))
        self.breakers = Fleet(settings, self.store.database).operations
        app = site(self.store, settings, access or Access(), self.breakers)
        self.server = HttpServer(ListenAddress("127.0.0.1", 0), app, "--web", 4)
        self.url = f"http://{self.server.address}"


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(*batches, access=None):
            served = Served(tmp_path, batches, access)
            stack.enter_context(served.store)
            served.server.start()
            stack.callback(served.server.stop, 1)
            return served

        yield start


@contextmanager
def tab(browser, home, **options):
    """Fails if the page asks for anything but `home`, or if the browser complains, as of a breach of the CSP."""
    requests, complaints = [], []
    with browser.new_context(base_url=home, **options) as context:
        context.set_default_timeout(_PATIENCE)
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        yield page
    assert [url for url in requests if not url.startswith(home)] == complaints == []


def marked_up():
    """The batches, and the id of the misrouted one's trace."""
    spans = misrouted(*(name + MARKUP for name in ("r", "f", "w", "t")), f"Error: {MARKUP}", conversation=MARKUP)
    origin = {"service": MARKUP, "service.version": MARKUP}
    return [batch(spans, **origin), blocked(MARKUP, MARKUP, **origin)], trace_of(spans)


def assert_markup_is_text(page):
    assert MARKUP in page.locator("main").text_content()
    assert page.evaluate("[window.ran, document.querySelectorAll('img, body script').length]") == [None, 0]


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
    with tab(browser, served.url, color_scheme="dark", viewport={"width": 360, "height": 700}) as page:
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
