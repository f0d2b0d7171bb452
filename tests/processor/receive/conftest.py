from contextlib import closing

import pytest

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.journal import Journal
from loopwatch_processor.transport.listen import HttpServer, ListenAddress
from loopwatch_processor.transport.receive import GrpcReceiver, Intake, otlp_http_app

JOURNAL_BYTES = 1 << 20


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path, max_bytes=JOURNAL_BYTES)) as journal:
        yield journal


@pytest.fixture
def full_journal(journal):
    journal.append(Batch(BatchKind.TRACES, bytes(JOURNAL_BYTES)))
    return journal


@pytest.fixture
def journaled(journal):
    """Returns the batches that were journaled since it was last called."""
    reader = journal.reader(0)
    return lambda: [entry.batch for entry in iter(lambda: reader.next(0), None)]


@pytest.fixture
def intake(journal):
    return Intake(journal)


@pytest.fixture
def counted(intake):
    return lambda: {" ".join(key): count for key, count in intake.request_counts().items() if count}


@pytest.fixture
def grpc_address(intake):
    yield from _running(GrpcReceiver(ListenAddress("127.0.0.1", 0), intake))


@pytest.fixture
def http_address(intake):
    yield from _running(HttpServer(ListenAddress("127.0.0.1", 0), otlp_http_app(intake), "--http", threads=1))


def _running(server):
    server.start()
    yield server.address
    server.stop(0)
