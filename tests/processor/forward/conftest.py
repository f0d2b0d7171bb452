import threading
from contextlib import ExitStack, closing

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.transport.forward import window
from loopwatch_processor.transport.forward.backends import open_backend
from loopwatch_processor.transport.forward.enrich import Enricher
from loopwatch_processor.transport.forward.forwarder import Forwarder
from loopwatch_processor.transport.journal import Journal


@pytest.fixture
def forwarding(tmp_path, monkeypatch):
    """Starts a forwarder in this process, and gives its journal and itself."""
    monkeypatch.setattr(window, "QUICK_SEND", 60)  # one at a time, on a busy machine too
    with ExitStack() as running:

        def start(backend, limit=None, waiting=(), **journal_limits):
            journal = running.enter_context(closing(Journal(tmp_path, **journal_limits)))
            for batch in waiting:
                journal.append(batch)
            target = open_backend(backend.url, None, {}, None, None, None, timeout=120)
            forwarder = Forwarder(journal, target, Enricher(Rules(), False), limit)
            thread = threading.Thread(target=forwarder.run, daemon=True)
            thread.start()
            running.callback(thread.join, 30)
            running.callback(forwarder.abandon)
            return journal, forwarder

        yield start
