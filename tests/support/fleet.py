"""A Fleet that is fed real OTLP through the pipeline, on a fake clock or behind a real gRPC server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from loopwatch_core.breakers.fleet.policy import BreakerId
from loopwatch_core.config import Settings
from loopwatch_processor.common.access import Access
from loopwatch_processor.fleet.breakers.fleet import Fleet
from loopwatch_processor.fleet.control.service import ControlService
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from tests.support.serving import eventually
from tests.support.spans import ABSENT, Trace, batch

PARCEL = BreakerId("shop", "unknown", "find_parcel")
DOWN = '{"error": "the carrier timed out"}'
MISUSED = '{"status": "error", "code": 422, "message": "invalid arguments: order is required"}'
PATIENCE = 60
until = eventually


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


def tool_span(result, ended, trace=None, name="find_parcel", parent=None, took=0.0005, arguments=None, **fields):
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    own |= {} if result is ABSENT else {"gen_ai.tool.call.result": result}
    own |= {"gen_ai.tool.call.arguments": json.dumps(arguments)} if arguments else {}
    span = (trace or Trace()).span(f"execute_tool {name}", own | fields, parent)
    span.start_time_unix_nano, span.end_time_unix_nano = int((ended - took) * 1e9), int(ended * 1e9)
    return span


class Replica:
    def __init__(self, database, clock=None, **settings):
        self.clock = clock or Clock()
        self.settings = Settings(**{"warmup": 0} | settings)
        self.fleet = Fleet(self.settings, database, self.clock)
        self.operations = self.fleet.operations
        self.pipeline = Pipeline(self.settings.rules, NO_HURRY, [])
        self.pipeline.on_arrival = self.fleet.on_arrival

    def send(self, spans, **options):
        self.pipeline.add(batch(spans, **options), 0, received_at=self.clock())

    def calls(self, *results, ago=0, resource=None, **options):
        """One after another, each in a run of its own unless `trace` is given."""
        for result in results:
            self.wait(0.001)
            self.send([tool_span(result, self.clock() - ago, **options)], **resource or {})
        return self

    def wait(self, seconds):
        if isinstance(self.clock, Clock):
            self.clock.now += seconds
        else:
            time.sleep(seconds)
        return self

    def trip(self, **options):
        return self.calls(*[DOWN] * 5, **options)

    def state(self, name=PARCEL):
        assert self.fleet.sync()
        return self.fleet.cache.get(name).state

    def counts(self, name=PARCEL):
        assert self.fleet.sync()
        found = [(its.failures, its.calls) for its in self.operations.listing().breakers if its.breaker == name]
        return found[0] if found else (0, 0)

    def metric(self, name):
        return next(values for metric, values in self.fleet.metrics() if metric.name == name)


class Served(Replica):
    """On the real clock, with its thread running. The server has one thread of its own, for watchers to use up."""

    def __init__(self, database, access=None, port=0, most_watchers=2000, **settings):
        super().__init__(database, time.time, **settings)
        self.control = ControlService(self.fleet, access or Access(), most_watchers)
        self.server = grpc.server(ThreadPoolExecutor(1))
        self.control.add_to(self.server)
        self.port = self.server.add_insecure_port(f"127.0.0.1:{port}")
        self.address = f"127.0.0.1:{self.port}"
        self.fleet.start()
        self.server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.control.stop()
        stopped = self.server.stop(10 * PATIENCE).wait(PATIENCE)
        self.fleet.stop()
        assert stopped, "a stream held the server up"

    def reaches(self, state, name=PARCEL):
        return until(lambda: self.fleet.cache.get(name).state == state)

    @property
    def watchers(self):
        return self.fleet.cache.agents().total()
