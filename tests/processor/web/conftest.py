import os
from contextlib import ExitStack

import pytest

from loopwatch_core.config import Settings
from loopwatch_processor.store.database import Database
from tests.support.stores import store_of


# For a module only, since Playwright keeps an event loop running that other tests would meet.
@pytest.fixture(scope="module")
def browser():
    from tests.processor.web import chromium  # the other tests here need no Playwright

    if chromium.PROGRAM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with chromium.launched() as it:
        yield it


@pytest.fixture
def serve(tmp_path):
    from tests.processor.web.chromium import Served

    with ExitStack() as stack:

        def start(*batches, access=None):
            store = store_of(batches, Database.open(Settings(data=str(tmp_path))))
            return stack.enter_context(Served(store, access))

        yield start
