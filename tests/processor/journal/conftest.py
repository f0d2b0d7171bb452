import pytest

from loopwatch_processor.transport.journal import Journal


@pytest.fixture
def open_journal(tmp_path):
    """Opens the journal in tmp_path. Calling it again is a restart."""
    opened = []

    def reopen(**limits):
        if opened:
            opened.pop().close()
        opened.append(Journal(tmp_path, **limits))
        return opened[0]

    yield reopen
    for journal in opened:
        journal.close()
