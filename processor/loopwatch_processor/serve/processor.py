"""Builds the stages from the settings, starts them, and stops them in order."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_core.settings import Settings
from loopwatch_processor.breakers.fleet import Fleet
from loopwatch_processor.breakers.savings import FleetSavings
from loopwatch_processor.chains.assembler import Horizons
from loopwatch_processor.control.service import ControlService
from loopwatch_processor.forward.backends import Backend, open_backend
from loopwatch_processor.forward.backlog import BacklogLimit
from loopwatch_processor.forward.enrich import Enricher
from loopwatch_processor.forward.forwarder import Forwarder
from loopwatch_processor.forward.signal_spans import SignalSpans
from loopwatch_processor.journal import Journal
from loopwatch_processor.listen import HttpServer, ListenAddress, WsgiApp, protect
from loopwatch_processor.metrics.exposition import Exposition
from loopwatch_processor.metrics.recorder import Recorder
from loopwatch_processor.pipeline import Pipeline
from loopwatch_processor.receive import GrpcReceiver, Intake, otlp_http_app
from loopwatch_processor.serve.judge import Judge
from loopwatch_processor.serve.last_runs import LastRuns
from loopwatch_processor.serve.learning import Learning
from loopwatch_processor.serve.outputs import ServedOutputs
from loopwatch_processor.serve.vitals import SelfMetrics
from loopwatch_processor.serve.web import WEB_THREADS, web_app
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.storage import Storage
from loopwatch_processor.web import site

log = logging.getLogger(__name__)

_REQUEST_GRACE: Final = 5.0
_FORWARD_GRACE: Final = 10.0
_HTTP_THREADS: Final = 16
_LOCAL_HOSTS: Final = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")


class Processor:
    """The constructor raises UsageError, and leaves nothing open, if a port, the folder or a setting is wrong."""

    def __init__(self, settings: Settings) -> None:
        self.broken = threading.Event()  # a stage has died
        self._settings = settings
        self._ready = False
        self._stopping = threading.Event()
        self._threads: dict[str, threading.Thread] = {}
        self.protection = access, tls = protect(settings)
        addresses = [ListenAddress.parse(text) for text in (settings.grpc, settings.http, settings.web)]
        backend = _open_backend(settings, addresses)
        with ExitStack() as on_failure:
            self._journal = Journal(Path(settings.data).expanduser() / "journal", settings.journal_size)
            on_failure.callback(self._journal.close)
            self.database = Database.named_by(settings)
            on_failure.callback(self.database.close)
            self._build_stages(settings, backend)
            self.grpc = GrpcReceiver(addresses[0], self._intake, access, tls, [self._control.add_to])
            on_failure.callback(self.grpc.stop, 0)
            self.http = HttpServer(addresses[1], otlp_http_app(self._intake, access), "--http", _HTTP_THREADS, tls)
            on_failure.callback(self.http.stop, 0)
            self.web = HttpServer(addresses[2], self._web_app(settings), "--web", WEB_THREADS, tls)
            on_failure.pop_all()

    def _build_stages(self, settings: Settings, backend: Backend | None) -> None:
        rules, journal = settings.rules, self._journal
        self._intake = Intake(journal)
        self._recorder = Recorder(settings.max_label_values, expected=rules.expected)
        self._storage = Storage(settings, self.database)
        self._outputs = ServedOutputs(self._recorder, self._storage, SignalSpans(journal) if backend else None)
        enricher = Enricher(rules, settings.mark_silent_errors)
        self.forwarder = Forwarder(journal, backend, enricher, BacklogLimit.of(settings)) if backend else None
        horizons = Horizons(settings.settle, settings.run_timeout, memory=settings.open_memory)
        self._fleet = Fleet(settings, self.database)
        self._learning = learning = Learning(settings, self._storage.store)
        access = self.protection.access
        self._control = ControlService(
            self._fleet, access, policies=learning.policies.feed, lessons=learning.lessons.feed
        )
        self._pipeline = Pipeline(rules, horizons, sinks=())
        self._pipeline.on_read = enricher.note if backend else None
        self._pipeline.on_arrival = self._fleet.on_arrival
        saved = Path(settings.data).expanduser() / "chains.checkpoint"
        self._judge = Judge(journal, self._pipeline, saved, self._outputs)

    def _web_app(self, settings: Settings) -> WsgiApp:
        stages = self._intake, self._journal, self._judge, self._pipeline, self._outputs, self.forwarder
        vitals = SelfMetrics(*stages, lambda: self._fleet.errors)
        sources = [part.metrics for part in (vitals, self._storage, self._fleet, self._learning)]
        metrics = Exposition(self._recorder, settings.warmup, sources)
        page = site(self._storage.store, settings, self.protection.access, self._fleet.operations)
        return web_app(
            metrics, lambda: not self.broken.is_set(), lambda: self._ready and not self.broken.is_set(), page
        )

    def start(self) -> None:
        self._spawn("store", self._storage.keeper.run)
        self._spawn("judge", self._judge_once_the_store_is_open)
        if self.forwarder:
            self._spawn("forward", self.forwarder.run)
        for server in (self.grpc, self.http):
            server.start()
        self._ready = True
        self.web.start()

    def stop(self) -> bool:
        """False if it was to drain, and its folder still holds something."""
        self._ready = False
        self._control.stop()
        self.grpc.stop(_REQUEST_GRACE)
        self.http.stop(_REQUEST_GRACE)
        last_runs = LastRuns(self._judge, self._pipeline, self._outputs, self._journal.end)
        self._stopping.set()
        self._judge.drain()
        self._threads["judge"].join()
        drains = self._settings.drain and not self.broken.is_set()
        is_stored = self._storage.is_open and (last_runs.drain(self._settings.warmup) if drains else last_runs.keep())
        if not is_stored:
            log.warning("some verdicts were not stored; their spans stay in the journal for the next start")
        self._fleet.stop()
        is_forwarded = self._stop_forwarding()
        self.web.stop(1)
        self._storage.stop()
        self._threads["store"].join(1)
        self.database.close()
        self._journal.close()
        return not self._settings.drain or (drains and is_stored and is_forwarded)

    def _judge_once_the_store_is_open(self) -> None:
        if self._storage.await_open(self._stopping):
            self._pipeline.sinks = [FleetSavings(self._fleet), self._recorder, *self._outputs.durable_sinks]
            self._fleet.start()
            self._storage.start_chores()
            self._storage.chores.start(*self._learning.chores())
            self._judge.run()

    def _stop_forwarding(self) -> bool:
        if not self.forwarder:
            return True
        self.forwarder.drain()
        self._threads["forward"].join(_FORWARD_GRACE)
        self.forwarder.abandon()
        self._threads["forward"].join(1)
        is_done = self.forwarder.position >= self._journal.end
        if not is_done:
            log.warning("some spans were not forwarded; they stay in the journal for the next start")
        return is_done

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except UsageError as error:
                log.error("%s", error)
                self.broken.set()
            except Exception:
                log.exception("the %s stage has stopped; please report this", name)
                self.broken.set()

        self._threads[name] = threading.Thread(target=guarded, name=name, daemon=True)
        self._threads[name].start()


def _open_backend(settings: Settings, own: list[ListenAddress]) -> Backend | None:
    if settings.forward is None:
        return None
    authority = settings.forward.rpartition("://")[2].partition("/")[0].rpartition("@")[2]
    for address in own:
        hosts = _LOCAL_HOSTS if address.host in ("::1", "::", *_LOCAL_HOSTS) else (address.host,)
        if address.port and authority in (f"{host}:{address.port}" for host in hosts):
            raise UsageError(
                f"--forward points at {authority}, where loopwatch itself would listen, so spans would go round "
                "for ever. Listen elsewhere, such as with --grpc localhost:14317 --http localhost:14318."
            )
    tls = settings.forward_ca, settings.forward_cert, settings.forward_key
    return open_backend(settings.forward, settings.forward_protocol, settings.forward_headers, *tls)
