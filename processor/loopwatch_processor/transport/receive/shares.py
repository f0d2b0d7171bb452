"""Which services the spans that wait to be judged belong to, so that a flood costs only its own sender."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Final, NamedTuple

from loopwatch_core.bounded import WarningLimiter
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.dialects.origins import origin_of
from loopwatch_processor.transport.journal import Journal, JournalFull, Load
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces

log = logging.getLogger(__name__)

COUNTED_FROM: Final = 1 << 20  # bytes of backlog. Less is judged in a moment, and requests are not looked into
_HEAVY_SHARE: Final = 2  # of what the heaviest service has waiting, one part in this many
_QUIET_SHARE: Final = 8


class QuietSpans(NamedTuple):
    """The quiet services' part of a request that waits behind a flood."""

    payload: bytes
    not_before: int  # positions in the journal, between which the request lies
    not_after: int


class ServiceShares:
    """Appends to the journal, and tells it whose load each request is. Thread-safe.

    `judged` gives the judge's position. `on_quiet` must not wait.
    """

    def __init__(self, journal: Journal, judged: Callable[[], int], on_quiet: Callable[[QuietSpans], None]) -> None:
        self._journal, self._judged, self._on_quiet = journal, judged, on_quiet
        self._lock = threading.Lock()
        self._requests: deque[tuple[int, Counter[str]]] = deque()  # where each ends, and its bytes by service
        self._waiting: Counter[str] = Counter()
        self._warnings = WarningLimiter(60)

    def append(self, batch: Batch) -> None:
        """Raises JournalFull."""
        before = self._journal.end
        if before + len(batch.payload) - self._judged() <= COUNTED_FROM:
            self._journal.append(batch)
            return
        resources = OpaqueTraces.FromString(batch.payload).resource_spans  # logs have the same shape
        services = [origin_of(each.resource).service for each in resources]
        sizes: Counter[str] = Counter()
        for service, resource in zip(services, resources, strict=True):
            sizes[service] += len(batch.payload) if len(resources) == 1 else resource.ByteSize()
        heavy, quiet = self._classify(sizes)
        # A Collector mixes services in one request, which is taken or refused whole.
        load: Load = "heavy" if 2 * sum(sizes[service] for service in heavy) > sizes.total() else "light"
        try:
            self._journal.append(batch, load)
        except JournalFull as error:
            if load == "heavy" and self._warnings.allows(now=time.monotonic()):
                log.warning("the service %r is told to wait, as %s", max(heavy, key=sizes.__getitem__), error)
            raise
        with self._lock:
            self._requests.append((after := self._journal.end, sizes))
            self._waiting.update(sizes)
        if quiet and batch.kind is BatchKind.TRACES:
            part = [resource for service, resource in zip(services, resources, strict=True) if service in quiet]
            self._on_quiet(QuietSpans(OpaqueTraces(resource_spans=part).SerializeToString(), before, after))

    def _classify(self, sizes: Counter[str]) -> tuple[set[str], set[str]]:
        """Those of the services that are heavy, and those that are quiet, if this request is taken."""
        with self._lock:
            judged, waiting = self._judged(), self._waiting
            while self._requests and self._requests[0][0] <= judged:
                for service, size in self._requests.popleft()[1].items():
                    waiting[service] -= size
                    if not waiting[service]:
                        del waiting[service]
            totals = {service: waiting[service] + size for service, size in sizes.items()}
            most = max((*waiting.values(), *totals.values()))
        heavy = {service for service, total in totals.items() if _HEAVY_SHARE * total >= most}
        return heavy, {service for service, total in totals.items() if _QUIET_SHARE * total <= most}
