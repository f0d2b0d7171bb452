import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.observer import observed
from benchmarks.request_templates import RequestTemplates, Variety
from benchmarks.senders import TRANSPORTS, PlainSender, SdkSender, Tally
from tests.support.serving import eventually


@pytest.mark.slow
def test_senders_that_were_pushed_back_and_then_taken_count_as_the_processor_does(caplog):
    caplog.set_level(logging.CRITICAL, "opentelemetry")
    tally, templates = Tally(), RequestTemplates(Variety(), runs=5, count=2)
    with observed("--forward-backlog", "1KB", "--forward-when-full", "push_back") as observer:
        addresses = list(zip(TRANSPORTS, (observer.processor.grpc, observer.processor.http), strict=True))
        plain = [PlainSender(*each, templates, tally) for each in addresses]
        senders = [*plain, *(SdkSender(*each, tally) for each in addresses)]

        def refused(transport):
            return observer.look().total("requests_total", transport=transport, result="pushed_back")

        def send_until_taken(sender):
            eventually(sender.send, 120)

        observer.backend_answers.clear()
        assert plain[0].send()  # it fills the backlog
        with ThreadPoolExecutor(len(senders)) as pool:
            sending = pool.map(send_until_taken, senders)
            try:
                eventually(lambda: all(refused(transport) >= 3 for transport in TRANSPORTS))
            finally:
                observer.backend_answers.set()
            list(sending)
        eventually(lambda: observer.look().total("spans_total") >= tally.spans)
        counts = tally.beside(observer.look())
    assert {name: its for name, (_, its) in counts.items()} == {name: ours for name, (ours, _) in counts.items()}
    assert (counts["grpc requests accepted"], counts["http requests accepted"]) == ((3, 3), (2, 2))
