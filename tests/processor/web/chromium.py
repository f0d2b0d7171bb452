"""Real Chromium, and the site behind the server that the processor uses."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from loopwatch_core.config import Settings
from loopwatch_processor.common.access import Access
from loopwatch_processor.fleet.breakers.fleet import Fleet
from loopwatch_processor.transport.listen import HttpServer, ListenAddress
from loopwatch_processor.web import site

MARKUP = "\"'></title></svg></pre><img src=/x onerror=ran=1><script>ran=1</script>{{7*7}}"
PROGRAM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PHONE = {"width": 360, "height": 700}
_QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --disable-gpu"
_PATIENCE = 30_000


@contextmanager
def launched():
    expect.set_options(timeout=_PATIENCE)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=PROGRAM, args=_QUIET.split()) as it,
    ):
        yield it


class Served:
    def __init__(self, store, access=None):
        settings = Settings(trace_url="http://127.0.0.1/trace/{trace_id}?span={span_id}")
        self.store = store
        self.breakers = Fleet(settings, store.database).operations
        app = site(store, settings, access or Access(), self.breakers)
        self.server = HttpServer(ListenAddress("127.0.0.1", 0), app, "--web", 4)
        self.url = f"http://{self.server.address}"

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        self.server.stop(1)
        self.store.database.close()


@contextmanager
def tab(browser, home, refused=(), **options):
    """Fails if the page asks for anything but `home`, or if the browser complains, as of a breach of the CSP.

    `refused` has the statuses of the answers that are meant to be errors.
    """
    requests, complaints = [], []
    with browser.new_context(base_url=home, **options) as context:
        context.set_default_timeout(_PATIENCE)
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        yield page
    complaints = [each for each in complaints if not any(f"status of {status}" in str(each) for status in refused)]
    assert [url for url in requests if not url.startswith(home)] == complaints == []


def assert_markup_is_text(page):
    assert MARKUP in page.locator("main").text_content()
    assert page.evaluate("[window.ran, document.querySelectorAll('img, body script').length]") == [None, 0]
