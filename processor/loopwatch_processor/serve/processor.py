"""Builds the stages from the settings, starts them, and stops them in order."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Final, Protocol

from loopwatch_core import lexicon
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.logs import mask_secrets
from loopwatch_processor.common.settings import Configuration
from loopwatch_processor.fleet.breakers.fleet import Fleet, FleetSavings
from loopwatch_processor.fleet.control.service import ControlService
from loopwatch_processor.incidents.service import IncidentService
from loopwatch_processor.learning.forecast.service import ForecastService
from loopwatch_processor.learning.gate.service import GateService
from loopwatch_processor.learning.lessons.service import LessonsService
from loopwatch_processor.learning.policies.service import PolicyService
from loopwatch_processor.metrics.catalogue import Metric
from loopwatch_processor.metrics.exposition import Exposition, Values
from loopwatch_processor.metrics.recorder import Recorder
from loopwatch_processor.pipeline.chains.assembler import Horizons
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve import checkpoint
from loopwatch_processor.serve.erasing import Eraser
from loopwatch_processor.serve.judge import Judge
from loopwatch_processor.serve.outputs import ServedOutputs
from loopwatch_processor.serve.read_ahead import ReadAhead
from loopwatch_processor.serve.reloading import Reload
from loopwatch_processor.serve.self_metrics import SelfMetrics
from loopwatch_processor.serve.shutdown import LastRuns
from loopwatch_processor.serve.web_port import WEB_THREADS, web_app
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.scheduler import Job
from loopwatch_processor.store.storage import Storage
from loopwatch_processor.store.store import Store
from loopwatch_processor.transport.forward.backends import Backend, open_backend
from loopwatch_processor.transport.forward.backlog import BacklogLimit
from loopwatch_processor.transport.forward.enrich import Enricher
from loopwatch_processor.transport.forward.forwarder import Forwarder
from loopwatch_processor.transport.forward.signal_spans import SignalSpans
from loopwatch_processor.transport.journal import Journal
from loopwatch_processor.transport.listen import HttpServer, ListenAddress, WsgiApp, protect
from loopwatch_processor.transport.receive import GrpcReceiver, Intake, otlp_http_app
from loopwatch_processor.transport.receive.shares import ServiceShares
from loopwatch_processor.web import site

log = logging.getLogger(__name__)


class _Service(Protocol):
    def jobs(self) -> list[Job]: ...

    def metrics(self) -> Iterable[tuple[Metric, Values]]: ...


class Learning:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.policies = PolicyService(settings, store)
        self.lessons = LessonsService(settings, store)
        self._services: list[_Service] = [
            self.policies,
            self.lessons,
            GateService(settings, store),
            ForecastService(settings, store),
        ]

    def jobs(self) -> list[Job]:
        return [job for service in self._services for job in service.jobs()]

    def metrics(self) -> list[tuple[Metric, Values]]:
        return [metric for service in self._services for metric in service.metrics()]


_REQUEST_GRACE: Final = 5.0
_STORE_GRACE: Final = 5.0
_FORWARD_GRACE: Final = 10.0
_HTTP_THREADS: Final = 16
_LOCAL_HOSTS: Final = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")


class Processor:
    """The constructor raises UsageError, and leaves nothing open, if a port, the folder or a setting is wrong."""

    def __init__(self, settings: Settings) -> None:
        self.broken = threading.Event()  # a stage has died
        self._settings = settings
        self._ready = False
        self._failed_reloads = 0
        self._stopping = threading.Event()
        self._threads: dict[str, threading.Thread] = {}
        self.protection = access, tls = protect(settings)
        addresses = _addresses(settings)
        backend = _open_backend(settings)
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
        self._recorder = Recorder(settings.max_label_values, expected=rules.expected)
        self._storage = Storage(settings, self.database, has_history=journal.end > 0)
        self._outputs = ServedOutputs(self._recorder, self._storage, SignalSpans(journal) if backend else None)
        enricher = Enricher(rules, settings.mark_silent_errors)
        self.forwarder = Forwarder(journal, backend, enricher, BacklogLimit.of(settings)) if backend else None
        horizons = Horizons(settings.settle, settings.run_timeout, memory=settings.open_memory)
        self._fleet = Fleet(settings, self.database)
        self._incidents = IncidentService(settings, self.database)
        self._learning = learning = Learning(settings, self._storage.store)
        access = self.protection.access
        self._control = ControlService(
            self._fleet, access, policies=learning.policies.feed, lessons=learning.lessons.feed
        )
        self._pipeline = Pipeline(rules, horizons, sinks=())
        self._pipeline.on_read = enricher.note if backend else None
        self._read_ahead = ReadAhead(rules, self._fleet.on_arrival, lambda: self._judge.position, journal.end)
        self._pipeline.on_arrival = self._read_ahead.on_arrival
        saved = Path(settings.data).expanduser() / checkpoint.FILE_NAME
        self._judge = Judge(journal, self._pipeline, saved, self._outputs)
        self._intake = Intake(ServiceShares(journal, lambda: self._judge.position, self._read_ahead.offer))
        self._eraser = Eraser(self.database, self._judge)

    def _web_app(self, settings: Settings) -> WsgiApp:
        stages = self._intake, self._journal, self._judge, self._pipeline, self._outputs, self.forwarder
        self_metrics = SelfMetrics(*stages, self._other_errors)
        sources = [part.metrics for part in (self_metrics, self._storage, self._fleet, self._incidents, self._learning)]
        metrics = Exposition(self._recorder, settings.warmup, sources)
        self._page = self._site(settings)
        return web_app(metrics, self._liveness, self._readiness, lambda *request: self._page(*request))

    def _site(self, settings: Settings) -> WsgiApp:
        return site(self._storage.store, settings, self.protection.access, self._fleet.operations)

    def _other_errors(self) -> dict[str, int]:
        return {"breakers": self._fleet.errors, "reload": self._failed_reloads, **self._incidents.errors}

    def _liveness(self) -> dict[str, bool]:
        return {"stages": not self.broken.is_set()}

    def _readiness(self) -> dict[str, bool]:
        return self._liveness() | {"ports": self._ready, "store": self._storage.is_up}

    def start(self) -> None:
        self._spawn("store", self._storage.write_queue.run)
        self._spawn("judge", self._judge_once_the_store_is_open)
        self._spawn("read-ahead", lambda: self._read_ahead.run(self._stopping))
        if self.forwarder:
            self._spawn("forward", self.forwarder.run)
        for server in (self.grpc, self.http):
            server.start()
        self._ready = True
        self.web.start()

    def reload(self, read: Callable[[], Configuration]) -> None:
        """Takes up new settings and reads their files again. If anything in them is bad, it changes nothing."""
        try:
            wanted, lexicons = read()
            settings, changed, waiting = Reload.between(self._settings, wanted)
            protection = protect(settings)
            if protection.access.is_open and not (self.protection.access.is_open or settings.insecure):
                raise UsageError("They hold no token any more. To open every port, restart loopwatch.")
            backend = _open_backend(settings)
        except Exception as error:  # no file may bring a running processor down
            self._failed_reloads += 1
            is_ours = not isinstance(error, UsageError)
            log.error("nothing was reloaded, and the old settings stay: %s", error, exc_info=is_ours)
            return
        self._settings = settings
        mask_secrets(settings)
        self.protection.adopt(protection)
        self._page = self._site(settings)
        if self.forwarder and backend:
            self.forwarder.use_backend(backend)
        self._judge.call_soon(lambda: self._use_rules(settings, lexicons))
        log.info("reloaded the settings and the files that they name; changed: %s", ", ".join(changed) or "no setting")
        if waiting:
            log.warning("these settings change only with a restart: %s", ", ".join(waiting))

    def _use_rules(self, settings: Settings, lexicons: list[lexicon.LexiconRule]) -> None:
        rules = settings.rules
        lexicon.use(lexicons)
        self._recorder.expected = rules.expected
        for stage in (self._pipeline, self._read_ahead, self._storage.sink, self._fleet, self._incidents):
            stage.use_rules(rules)
        if self.forwarder:
            self.forwarder.enricher.use_rules(rules, settings.mark_silent_errors)

    def stop(self) -> bool:
        """False if it was to drain, and its folder still holds something."""
        self._ready = False
        self._control.stop()
        self.grpc.stop(_REQUEST_GRACE)
        self.http.stop(_REQUEST_GRACE)
        self._storage.write_queue.retry(_STORE_GRACE)
        if self._storage.is_open and self._storage.write_queue.is_up and not self.broken.is_set():
            self._eraser.finish()
        self._journal.seal()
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
            false_alarms, durable = self._incidents.false_alarm_filter(), self._outputs.durable_sinks
            self._pipeline.sinks = [FleetSavings(self._fleet), false_alarms, self._recorder, *durable]
            self._fleet.start()
            self._storage.start_jobs()
            self._storage.scheduler.start(self._eraser.job, *self._incidents.jobs(), *self._learning.jobs())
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


def _addresses(settings: Settings) -> list[ListenAddress]:
    return [ListenAddress.parse(text) for text in (settings.grpc, settings.http, settings.web)]


def _open_backend(settings: Settings) -> Backend | None:
    if settings.forward is None:
        return None
    authority = settings.forward.rpartition("://")[2].partition("/")[0].rpartition("@")[2]
    for address in _addresses(settings):
        hosts = _LOCAL_HOSTS if address.host in ("::1", "::", *_LOCAL_HOSTS) else (address.host,)
        if address.port and authority in (f"{host}:{address.port}" for host in hosts):
            raise UsageError(
                f"--forward points at {authority}, where loopwatch itself would listen, so spans would go round "
                "for ever. Listen elsewhere, such as with --grpc localhost:14317 --http localhost:14318."
            )
    tls = settings.forward_ca, settings.forward_cert, settings.forward_key
    return open_backend(settings.forward, settings.forward_protocol, settings.forward_headers, *tls)
