"""What the processor does when it is offered three times what it can take, and afterwards.

    python -m benchmarks.overload [--length 2m]

It measures the capacity, floods the processor over gRPC and HTTP, and then drops to a quarter of the capacity. It exits
with 1 if a check fails.
"""

import argparse
import logging
import sys
import threading
import time
from bisect import bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from operator import itemgetter

from benchmarks.observer import ANSWER_WITHIN, MEMORY_CEILING_MB, Look, Observer, beats, conclude, observed
from benchmarks.request_templates import RequestTemplates, Variety
from benchmarks.senders import TRANSPORTS, PlainSender, SdkSender, Sender, Tally
from loopwatch_core.breakers.fleet.windows import FRESH
from loopwatch_core.config import Settings, seconds

FLOOD, CALM = 3.0, 0.25  # times the capacity
GOODPUT_FLOOR = 0.7  # of the capacity. The senders share the machine, and a refused request costs CPU too
RECOVERED_WITHIN = 60.0
_CAUGHT_UP = 1.0  # seconds of lag
_SENDERS = 32  # on each transport
_BACKLOG_BYTES = 32 << 20  # enough that the judge is never idle between two looks
_MEASURE_FOR = 60.0  # after a sudden start it reads and closes traces by turns, and this spans both
_ROW_EVERY = 10.0
_ROW = "{:>8}  {:>9}  {:>7}  {:>7}  {:>10}  {:>6}  {:>5}  {:>10}"


class Trial:
    def __init__(self, observer: Observer) -> None:
        self.tally = tally = Tally()
        self._observer = observer
        self._templates = templates = RequestTemplates(Variety())
        addresses = dict(zip(TRANSPORTS, (observer.processor.grpc, observer.processor.http), strict=True))
        self._plain = [PlainSender(*each, templates, tally) for _ in range(_SENDERS) for each in addresses.items()]
        self._sdks = [SdkSender(*each, tally) for each in addresses.items()]

    def capacity(self) -> float:
        """Spans a second that it judges and forwards, once traces close as fast as they open."""
        self._keep_busy(Settings().settle + 2)
        return _rate(self._observer.looks[-1], self._keep_busy(_MEASURE_FOR))

    def _keep_busy(self, length: float) -> Look:
        end, size = time.monotonic() + length, len(self._templates.stamp().traces)
        while (look := self._observer.look()).at < end:
            backlog = max(look.total("journal_lag_bytes", consumer=name) for name in ("judge", "forward"))
            for place in range(int(_BACKLOG_BYTES - backlog) // size):
                self._plain[place % len(TRANSPORTS)].send()
            time.sleep(0.2)
        return look

    @contextmanager
    def offering(self, rate: float) -> Iterator[None]:
        """What a sender could not send while it was told to wait, it sends as soon as it can, until the block ends."""
        stopping = threading.Event()

        def keep_sending(sender: Sender, every: float, phase: float) -> None:
            stopping.wait(every * phase)
            for _ in beats(every, stopping):
                sender.send()

        count = len(self._plain)
        every = count * self._templates.spans_per_request / rate
        with ThreadPoolExecutor(count + len(self._sdks)) as pool:
            sending = [pool.submit(keep_sending, sender, every, at / count) for at, sender in enumerate(self._plain)]
            sending += (pool.submit(keep_sending, sender, 1.0, 0.0) for sender in self._sdks)
            try:
                yield
            finally:
                stopping.set()
        for each in sending:
            each.result()

    def watch(self, rate: float, length: float) -> list[Look]:
        observer = self._observer
        first = len(observer.looks)
        with self.offering(rate):
            end = (last := observer.look()).at + length
            while last.at < end:
                before, last = last, observer.look_until(min(end, last.at + _ROW_EVERY), 1.0)
                print(self._row(rate, [look for look in observer.looks if look.at >= before.at]), flush=True)
        return observer.looks[first:]

    def lag(self, look: Look) -> float:
        """For how long the oldest span that is not yet judged had been acknowledged."""
        history = self.tally.history
        waiting = bisect_right(history, _judged(look), key=itemgetter(1))
        return max(0.0, look.at - history[waiting][0]) if waiting < len(history) else 0.0

    def finish(self) -> Look:
        deadline = time.monotonic() + RECOVERED_WITHIN
        while (look := self._observer.look()).total("journal_lag_bytes") and look.at < deadline:
            time.sleep(0.5)
        return self._observer.look()

    def _row(self, offered: float, looks: list[Look]) -> str:
        first, last = looks[0], looks[-1]
        counts = (
            *(last.at - self._observer.looks[0].at, offered, _rate(first, last), _refused(last) - _refused(first)),
            *(last.total("journal_bytes") / 1e6, self.lag(last), last.megabytes),
            1000 * max(look.scrape_seconds for look in looks),
        )
        return _ROW.format(*(f"{count:,.0f}" for count in counts))


def _judged(look: Look) -> float:
    return look.total("spans_total")


def _refused(look: Look, **labels: str) -> float:
    return look.total("requests_total", result="pushed_back", **labels)


def _rate(first: Look, last: Look) -> float:
    """Of the spans that it is done with."""
    still_open = last.total("open_spans") - first.total("open_spans")
    return (_judged(last) - _judged(first) - still_open) / (last.at - first.at)


def _checks(trial: Trial, capacity: float, flood: list[Look], calm: list[Look], last: Look) -> dict[str, bool]:
    told = next((look.at - flood[0].at for look in flood if _refused(look)), float("inf"))
    goodput = _rate(flood[len(flood) // 2], flood[-1]) / capacity
    lag, peak = max(map(trial.lag, flood + calm)), last.peak_megabytes
    slowest = max(max(look.scrape_seconds, look.health_seconds) for look in flood + calm)
    unwell = [look for look in calm if trial.lag(look) > _CAUGHT_UP or _refused(look) < _refused(last)]
    recovery = max((look.at for look in unwell), default=calm[0].at) - flood[-1].at
    unharmed = not last.total("errors_total") and not last.total("forwarded_total", result="dropped")
    return {
        f"it pushed back after {told:.0f} s, on both transports": all(
            _refused(last, transport=transport) for transport in TRANSPORTS
        ),
        f"it went on judging at {goodput:.0%} of its capacity (at least {GOODPUT_FLOOR:.0%})": goodput >= GOODPUT_FLOOR,
        f"judging lagged by up to {lag:.0f} s (fleet breakers need under {FRESH:g})": lag < FRESH,
        f"/metrics and /healthz answered within {slowest:.2f} s (under {ANSWER_WITHIN:g})": slowest < ANSWER_WITHIN,
        f"memory peaked at {peak:.0f} MB (under {MEMORY_CEILING_MB})": peak < MEMORY_CEILING_MB,
        f"it had caught up {recovery:.0f} s later (within {RECOVERED_WITHIN:g})": recovery < RECOVERED_WITHIN,
        "it counted no error, and dropped no span": unharmed,
    } | {
        f"{name}: {ours:,} by the senders' count, {its:,} by its own": ours == its
        for name, (ours, its) in trial.tally.beside(last).items()
    }


def overload(length: float) -> dict[str, bool]:
    with observed() as observer:
        trial = Trial(observer)
        capacity = trial.capacity()
        print(f"capacity: {capacity:,.0f} spans a second\n")
        print(_ROW.format("seconds", "offered/s", "judged", "refused", "journal MB", "lag, s", "MB", "scrape, ms"))
        flood = trial.watch(FLOOD * capacity, length)
        calm = trial.watch(CALM * capacity, RECOVERED_WITHIN + _ROW_EVERY)
        last = trial.finish()
    early, closed = last.total("closed_chains_total", cause="evicted"), last.total("closed_chains_total")
    print(f"\n{early:,.0f} of {closed:,.0f} traces were judged early, for lack of open_memory")
    return _checks(trial, capacity, flood, calm, last)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--length", type=seconds, default="2m", help="of the flood")
    args = parser.parse_args()
    if args.length < _ROW_EVERY:
        parser.error(f"--length must be at least {_ROW_EVERY:g}s")
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)  # the exporters log each refusal
    return conclude(overload(args.length))


if __name__ == "__main__":
    sys.exit(main())
