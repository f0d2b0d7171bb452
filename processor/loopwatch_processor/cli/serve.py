"""`loopwatch serve`."""

import argparse
import logging
import os
import signal

from loopwatch_core.config import Settings
from loopwatch_processor.cli.options import add_config_flag, load_settings, setting_flags
from loopwatch_processor.common.logs import set_up_logging
from loopwatch_processor.common.settings import read_configuration

log = logging.getLogger("loopwatch")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Run the processor: receive OTLP spans, judge them and serve metrics."
    default, add = Settings(), parser.add_argument
    add("--grpc", metavar="H:P", help=f"OTLP/gRPC address (default: {default.grpc})")
    add("--http", metavar="H:P", help=f"OTLP/HTTP address (default: {default.http})")
    add("--web", metavar="H:P", help=f"address of the page, the API and /metrics (default: {default.web})")
    add("--data", metavar="DIR", help=f"where the journal and the store are kept (default: {default.data})")
    add("--settle", metavar="TIME", help=f"wait for spans this long after a run ends (default: {default.settle:g}s)")
    add("--warmup", metavar="TIME", help=f"a new series reads 0 this long (default: {default.warmup:g}s)")
    add("--run-timeout", metavar="TIME", help=f"give up on a quiet run's root (default: {default.run_timeout:g}s)")
    add("--drain", action="store_true", default=None, help="on stopping, judge open runs and wait for a last scrape")
    add_config_flag(parser)
    add = parser.add_argument_group("the store", "For PostgreSQL, set LOOPWATCH_DATABASE_URL.").add_argument
    add("--retention", metavar="TIME", help=f"keep findings this long (default: {default.retention / 86400:g}d)")
    add("--store-size", metavar="SIZE", help=f"remove the oldest past this (default: {default.store_size >> 30}GB)")
    add("--trace-url", metavar="URL", help="link to the trace backend, as in http://localhost:16686/trace/{trace_id}")
    add = parser.add_argument_group(
        "access", "Set tokens in LOOPWATCH_TOKEN, LOOPWATCH_READ_TOKEN and LOOPWATCH_ADMIN_TOKEN."
    ).add_argument
    add("--insecure", action="store_true", default=None, help="listen beyond loopback without tokens")
    add("--tls-cert", metavar="FILE", help="certificate chain in PEM; turns TLS on for every port")
    add("--tls-key", metavar="FILE", help="its private key, unless it is in the same file")
    add(
        "--allowed-host",
        dest="allowed_hosts",
        action="append",
        metavar="NAME",
        help="a name of the page's host; may be repeated",
    )
    add = parser.add_argument_group("forwarding").add_argument
    add("--forward", metavar="URL", help="send every span on: grpc://, grpcs://, http:// or https://")
    add("--forward-protocol", choices=("grpc", "http"), help="when the URL does not make it plain")
    add("--forward-header", dest="forward_headers", action="append", metavar="NAME=VALUE", help="may be repeated")
    add("--forward-ca", metavar="FILE", help="certificates to trust, in PEM")
    add("--forward-cert", metavar="FILE", help="client certificate, for mutual TLS")
    add("--forward-key", metavar="FILE", help="its private key")
    add("--forward-backlog", metavar="SIZE", help="what may wait for a dead backend (default: half of the journal)")
    add("--forward-when-full", choices=("drop", "push_back"), help="past that, drop the oldest (default) or push back")
    add("--mark-silent-errors", action="store_true", default=None, help="give silent failures ERROR status")
    parser.set_defaults(handler=_serve)


def _serve(args: argparse.Namespace) -> int:
    settings = load_settings(args)
    set_up_logging(settings)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # we report its errors ourselves, in plainer words
    # gRPC reads that variable as it loads.
    from loopwatch_processor.serve.heap import Heap
    from loopwatch_processor.serve.processor import Processor

    signals: list[int] = []  # not an Event: a second signal would wait for the lock that the first one holds
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    hangups: list[int] = []
    terminals = [each for each in range(3) if os.isatty(each)]
    if hasattr(signal, "SIGHUP"):  # not on Windows
        signal.signal(signal.SIGHUP, lambda number, _: hangups.append(number))
    heap = Heap()
    processor = Processor(settings)
    heap.settle()
    processor.start()
    web = f"{processor.protection.web_scheme}://{processor.web.address}"
    log.info(
        "loopwatch is ready: OTLP/gRPC on %s, OTLP/HTTP on %s, metrics at %s/metrics, the page at %s/, data in %s%s",
        processor.grpc.address,
        processor.http.address,
        web,
        web,
        settings.data,
        f", forwarding to {processor.forwarder.backend}" if processor.forwarder else "",
    )
    while not (signals or processor.broken.wait(0.1)):
        heap.tidy_if_due()
        if hangups:
            hangups.clear()
            if not all(map(os.isatty, terminals)):  # the signal came because its terminal has closed
                break
            processor.reload(lambda: read_configuration(setting_flags(args), args.config))
    log.info("stopping")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends it at once; the journal makes that safe
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # or a second, as Python exits, would spoil the exit code
    if not processor.stop():
        log.error("not drained: keep %s, and start loopwatch on it again", settings.data)
        return 1
    if settings.drain:
        log.info("drained: the journal holds nothing that is yet to be judged, stored or forwarded")
    return 1 if processor.broken.is_set() else 0
