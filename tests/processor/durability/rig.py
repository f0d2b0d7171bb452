"""The real `loopwatch serve` between a sender and a backend, and an audit of what became of each acknowledgement."""

import itertools
import random
import threading
from collections import Counter

import grpc
from sqlalchemy import select

from loopwatch_core.config import Settings
from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.store import schema
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store
from tests.support.serving import EXPORT, eventually
from tests.support.spans import ADMISSION, ERROR, GOOD, INVENTION, batch, judge_batches, key_values, run

PATIENCE = 180
RUNS = [(GOOD,), (ERROR,), (ERROR, GOOD), (GOOD, ERROR, ERROR)]
LAG = "loopwatch_processor_journal_lag_bytes"
# A processor that is killed mid-call can give any of these.
RETRYABLE = {"UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED", "UNKNOWN", "INTERNAL"}


class Sender:
    """Sends each request until it is acknowledged, as SDKs do. Runs straddle requests, so some are always open."""

    def __init__(self, padding):
        self.address = None  # while there is no processor
        self.acknowledged = []
        self.span_ids = set()
        self.pushed_back = 0
        self._padding = key_values({"padding": "x" * padding})
        self._random = random.Random(4)
        self._finishing, self._aborted = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._is_complete = False
        self._thread.start()

    def wait_for_more(self, requests):
        wanted = len(self.acknowledged) + requests
        eventually(lambda: len(self.acknowledged) >= wanted, PATIENCE)

    def wait_until_pushed_back(self):
        """For good, and not only for a moment."""
        seen = {}

        def is_stuck():
            return self.pushed_back - seen.setdefault(len(self.acknowledged), self.pushed_back) >= 30

        eventually(is_stuck, PATIENCE)

    def finish(self):
        self._finishing.set()
        self._thread.join(PATIENCE)
        assert self._is_complete, "the last request was never acknowledged"

    def abort(self):
        self._aborted.set()
        self._thread.join()

    def _work(self):
        waiting = []
        while not self._finishing.wait(0.01):
            waiting += itertools.chain.from_iterable(self._new_run() for _ in range(4))
            cut = len(waiting) - self._random.randrange(4)
            if not self._deliver(waiting[:cut]):
                return
            del waiting[:cut]
        self._is_complete = not waiting or self._deliver(waiting)

    def _new_run(self):
        spans = run(*self._random.choice(RUNS), answer=self._random.choice([ADMISSION, INVENTION]))
        spans[-1].attributes.extend(self._padding)
        return spans

    def _deliver(self, spans):
        request = batch(spans)
        while not self._try(request.payload):
            if self._aborted.wait(0.05):
                return False
        self.acknowledged.append(request)
        self.span_ids.update(span.span_id for span in spans)
        return not self._aborted.is_set()

    def _try(self, payload):
        if (address := self.address) is None:
            return False
        try:
            with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
                channel.unary_unary(EXPORT)(payload, timeout=30)
        except grpc.RpcError as error:
            if error.code().name not in RETRYABLE:
                raise
            self.pushed_back += "cannot take more" in error.details()
            return False
        return True


class Rig:
    def __init__(self, folder, backend, padding=0, **settings):
        self.backend = backend
        self.sender = Sender(padding)
        self.processor = None
        self._folder = folder
        self._settings = {"data": str(folder / "data"), "forward": backend.url, **settings}

    def start(self):
        environment = {f"LOOPWATCH_{name.upper()}": value for name, value in self._settings.items()}
        self.processor = ChildProcessor(self._folder, environment=environment)
        self.sender.address = self.processor.grpc

    def kill(self):
        assert self.processor.process.poll() is None, self.processor.log
        self.sender.address = None
        self.processor.kill()

    def terminate(self):
        self.sender.address = None
        assert self.processor.stop() == 0, self.processor.log
        assert "Traceback" not in self.processor.log, self.processor.log

    def close(self):
        self.sender.address = None
        if self.processor:
            self.processor.kill()
        self.sender.abort()

    def total(self, name, **labels):
        return self.processor.scrape().total(name, **labels)

    def wait_until_it_grows(self, name, **labels):
        before = self.total(name, **labels)
        eventually(lambda: self.total(name, **labels) > before, PATIENCE)

    def catch_up(self):
        self.sender.finish()
        eventually(lambda: self.total("loopwatch_processor_open_chains") + self.total(LAG) == 0, PATIENCE)

    def audit(self):
        self.catch_up()
        self.terminate()
        self.audit_backend(self.audit_store())

    def audit_store(self):
        """Compares it with one undisturbed analysis of the same requests, and returns that."""
        expected = judge_batches(self.sender.acknowledged)
        assert expected.signals
        with Store.open(
            Settings(data=self._settings["data"], database_url=self._settings.get("database_url"))
        ) as store:
            for table, rows in ((schema.signals, expected.signals), (schema.findings, expected.findings)):
                with store.database.read() as connection:
                    found = connection.execute(select(table.c.trace_id, table.c.span_id))
                    stored = Counter((trace_id.hex(), span_id.hex()) for trace_id, span_id in found)
                wanted = Counter((row["trace_id"], row["span_id"]) for row in rows)
                lost, twice = (wanted - stored).total(), (stored - wanted).total()
                assert (lost, twice) == (0, 0), f"of {len(rows)} {table.name}"
            for what, rows, by in (
                ("step", expected.steps, ("kind", "outcome")),
                ("signal", expected.signals, ("delivery", "response")),
                ("finding", expected.findings, ("code",)),
            ):
                assert counts_in(store, what, by) == Counter(tuple(row[label] for label in by) for row in rows)
            assert counts_in(store, "run", ("outcome",)) == {("completed",): expected.json["summary"]["traces"]}
        return expected

    def audit_backend(self, expected):
        forwarded = self.backend.spans()
        assert len(self.sender.span_ids - {span.span_id for span in forwarded}) == 0
        with_a_signal_span = {span.parent_span_id.hex() for span in forwarded if span.name == "loopwatch.signal"}
        assert len({signal["span_id"] for signal in expected.signals} ^ with_a_signal_span) == 0


def counts_in(store, what, by):
    counted = Counter()
    for count in store.totals(Filter(), [what]):
        counted[tuple(getattr(count.labels, label) for label in by)] += count.total
    return counted
