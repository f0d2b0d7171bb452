import pytest

from loopwatch_core.config import Settings
from loopwatch_processor.incidents.detection import Detection
from loopwatch_processor.incidents.false_alarms import FalseAlarmFilter, stored_false_alarms
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.incidents.repository import Incidents, decode_incident, outbox
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.writer import RowWriter
from tests.support.incidents import run_at
from tests.support.spans import GOOD, SECOND, batch


class Shop:
    """Spans go through the real pipeline, store and detector, on a clock of its own. Each round is a restart."""

    def __init__(self, database=None, **settings):
        self.database, self.rules = database or Database.in_memory(), Settings(**settings).rules
        self.now = 1_700_000_000 * SECOND
        self.operations = IncidentOperations(self.database, lambda: self.now)
        self._filter, self._sink = FalseAlarmFilter(), StoreSink(self.rules, clock=lambda: self.now / SECOND)
        self._pipeline = Pipeline(self.rules, NO_HURRY, [self._filter, self._sink])

    def play(self, times, result=GOOD, every=20, resource=None, **options):
        """So many runs, `every` seconds apart. Gives their spans."""
        runs = []
        for _ in range(times):
            self.now += round(every * SECOND)
            runs.append(run_at(self.now, result() if callable(result) else result, **options))
            self.judge(runs[-1], **resource or {})
            if every > 100:
                self.detect()
        self.detect()
        return runs

    def judge(self, spans, **resource):
        self._pipeline.add(batch(spans, **resource), 0)
        self._pipeline.assembler.finish()

    def detect(self, seconds_later=0):
        self.now += seconds_later * SECOND
        RowWriter(self.database, "shop").write(self._sink.take())
        detection = Detection(self.database, self.rules, lambda: self.now)
        detection.catch_up()
        assert detection.errors == 0
        self._filter.use(stored_false_alarms(self.database))

    @property
    def incidents(self):
        return Incidents(self.database).find()

    @property
    def incident(self):
        (only,) = self.incidents
        return only

    @property
    def told(self):
        with self.database.read() as connection:
            rows = connection.execute(outbox.select().order_by(outbox.c.id))
            return [decode_incident(row.document).history[-1].event for row in rows]


@pytest.fixture
def new_shop():
    made = []
    yield lambda *database, **settings: made.append(Shop(*database, **settings)) or made[-1]
    for each in made:
        each.database.close()


@pytest.fixture
def shop(new_shop):
    """It has had 100 good runs."""
    made = new_shop()
    made.play(100)
    return made
