"""Makes the manual's pictures of the page: `python -m tests.processor.web.screenshots`. It needs Chromium."""

import tempfile
from pathlib import Path

from loopwatch_core.config import Settings
from loopwatch_processor.store.database import Database
from tests.processor.web.bad_day import bad_day
from tests.processor.web.chromium import Served, launched, tab
from tests.processor.web.samples import misrouted, trace_of
from tests.support.spans import batch
from tests.support.stores import store_of

_IMAGES = Path(__file__).parents[3] / "docs/images"
_WIDTH = 1180


def _shoot(page, path, last, name):
    """From the top of the page to the end of the element `last`."""
    page.goto(path)
    box = page.locator(last).last.bounding_box()
    page.screenshot(
        path=_IMAGES / name, clip={"x": 0, "y": 0, "width": _WIDTH, "height": box["y"] + box["height"] + 16}
    )


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Served(bad_day(Database.open(Settings(data=folder)))) as served,
        launched() as browser,
        tab(browser, served.url, viewport={"width": _WIDTH, "height": 1400}) as page,
    ):
        _shoot(page, "/", ".incident", "incidents.png")
        store_of([batch(spans := misrouted())], served.store.database)
        _shoot(page, f"/chains/{trace_of(spans)}", "figure", "chain.png")


if __name__ == "__main__":
    main()
