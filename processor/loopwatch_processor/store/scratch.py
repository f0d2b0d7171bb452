"""A store in memory, so that trace files are read through the same views as a processor's store."""

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.store import Store
from loopwatch_processor.store.writer import RowWriter


class Scratch:
    """Give `sink` to a pipeline. Once that has finished, call `store`."""

    def __init__(self, rules: Rules, database: Database | None = None) -> None:
        self.sink = StoreSink(rules)
        self._database = database or Database.in_memory()

    def store(self) -> Store:
        RowWriter(self._database, "scratch").write(self.sink.take())
        return Store(self._database)
