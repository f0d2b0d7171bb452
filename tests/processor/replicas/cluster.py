"""Real `loopwatch serve` processes on one database, behind a stand-in for the Collector's load-balancing exporter."""

import hashlib
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from sqlalchemy import select

from loopwatch_core.config import Settings
from loopwatch_processor.serve.child import ChildProcessor, Scrape
from loopwatch_processor.store import schema
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store
from tests.support.serving import EXPORT, eventually, free_port

PATIENCE = 180
DRIFT = "FDB-004"  # each replica learns formats by itself
EXPORT_LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
BACKLOGS = [f"loopwatch_processor_{name}" for name in ("journal_lag_bytes", "open_chains", "store_waiting_rows")]


class Sender:
    """An OTLP client that tries each request until it is acknowledged."""

    def __init__(self, address, token=None):
        self.address = address
        self.acknowledged = 0
        self._metadata = [("authorization", f"Bearer {token}")] if token else None
        self._queue, self._sent, self._closed = ThreadPoolExecutor(1), [], threading.Event()
        options = [("grpc.max_reconnect_backoff_ms", 200), ("grpc.use_local_subchannel_pool", 1)]
        self._channel = grpc.insecure_channel(self.address, options)

    def send(self, request):
        method = EXPORT_LOGS if isinstance(request, ExportLogsServiceRequest) else EXPORT
        self._sent.append(self._queue.submit(self._deliver, method, request.SerializeToString()))

    def flush(self):
        while self._sent:
            self._sent.pop().result(PATIENCE)

    def close(self):
        self._closed.set()
        self._queue.shutdown(cancel_futures=True)
        self._channel.close()

    def _deliver(self, method, payload):
        while not self._closed.is_set():
            try:
                self._channel.unary_unary(method)(payload, timeout=30, metadata=self._metadata)
            except grpc.RpcError as error:
                if error.code() is grpc.StatusCode.INVALID_ARGUMENT:
                    raise
                self._closed.wait(0.05)
            else:
                self.acknowledged += 1
                return


class Replica(Sender):
    """A processor that keeps its folder and its port over a restart, and the sender to it."""

    def __init__(self, folder, environment):
        super().__init__(f"127.0.0.1:{free_port()}")
        folder.mkdir(parents=True)
        self.process = None
        self._folder, self._environment = folder, environment

    @property
    def name(self):
        """In the store."""
        return (self._folder / "loopwatch-data" / "processor.id").read_text().strip()

    def start(self):
        settle = self._environment.get("LOOPWATCH_SETTLE")  # a child's own flag would win over it
        flags = "--grpc", self.address, *(("--settle", settle) if settle else ())
        self.process = ChildProcessor(self._folder, *flags, environment=self._environment)

    def stop(self):
        assert self.process.stop() == 0, self.process.log
        assert "Traceback" not in self.process.log, self.process.log

    def close(self):
        if self.process:
            self.process.kill()
        super().close()


class Cluster:
    def __init__(self, folder, database_url):
        self.replicas = []
        self.ring = []  # those that are sent to
        self.settings = Settings(database_url=database_url)
        self._folder = folder

    def start(self, count, **settings):
        """All at the same moment."""
        given = {"database_url": self.settings.database_url, **settings}
        environment = {f"LOOPWATCH_{name.upper()}": value for name, value in given.items()}
        self.replicas = [Replica(self._folder / str(number), environment) for number in range(count)]
        self.ring = self.replicas[:]
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(Replica.start, self.replicas))
        return self.replicas

    def owner_of(self, trace_id):
        """As with the Collector, a change of the ring moves only the traces of the replica that comes or goes."""
        return max(self.ring, key=lambda each: hashlib.sha256(trace_id + bytes([self.replicas.index(each)])).digest())

    def send(self, request):
        for replica in self.ring:
            part = type(request).FromString(request.SerializeToString())
            for items in _lists_in(part):
                for at in reversed(range(len(items))):
                    if self.owner_of(items[at].trace_id) is not replica:
                        del items[at]
            if any(_lists_in(part)):
                replica.send(part)

    def flush(self):
        for replica in self.replicas:
            replica.flush()

    def scrape(self):
        """Every replica's samples together, as Prometheus holds them."""
        whole = Scrape("")
        whole.samples = [sample for replica in self.replicas for sample in replica.process.scrape().samples]
        return whole

    def catch_up(self):
        self.flush()
        for replica in self.replicas:
            eventually(lambda of=replica.process: not any(map(of.scrape().total, BACKLOGS)), PATIENCE)

    def stop(self):
        for replica in self.replicas:
            replica.process.process.terminate()
        for replica in self.replicas:
            replica.stop()

    def stored(self):
        with Store.open(self.settings) as store:
            return contents_of(store)

    def close(self):
        for replica in self.replicas:
            replica.close()


def _lists_in(request):
    if isinstance(request, ExportLogsServiceRequest):
        return [scope.log_records for resource in request.resource_logs for scope in resource.scope_logs]
    return [scope.spans for resource in request.resource_spans for scope in resource.scope_spans]


def contents_of(store):
    """All that does not depend on when, or in what order, traces were judged."""
    signals, findings, series, reviews = schema.signals, schema.findings, schema.series, schema.reviews
    evaluations, fate = schema.evaluations.c, (series.c.delivery, series.c.response)
    queries = {
        "signals": select(signals.c.trace_id, signals.c.step_id, *fate, signals.c.series_id, signals.c.evidence).join(
            series, series.c.id == signals.c.series_id
        ),
        "findings": select(
            findings.c.trace_id, findings.c.step_id, findings.c.code, findings.c.series_id, findings.c.message
        ).where(findings.c.code != DRIFT),
        "reviews": select(reviews.c.id, reviews.c.kind, reviews.c.state, reviews.c.rule, reviews.c.content).where(
            reviews.c.rule != DRIFT
        ),
        "evaluations": select(evaluations.trace_id, evaluations.name, evaluations.score),
    }
    with store.database.read() as connection:
        contents = {name: Counter(map(tuple, connection.execute(query))) for name, query in queries.items()}
    counts = Counter({count.labels: count.total for count in store.totals(Filter()) if count.labels.code != DRIFT})
    return contents | {"counts": counts}


def differences(found, wanted):
    """By table: what is missing, and what is too much."""
    both = {name: (wanted[name] - found[name], found[name] - wanted[name]) for name in wanted}
    return {name: parts for name, parts in both.items() if any(parts)}
