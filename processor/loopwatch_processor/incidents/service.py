"""Incidents as a stage of the processor: its recurring jobs and its gauges."""

import logging
from collections.abc import Iterator
from typing import Final

from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.incidents.detection import Detection
from loopwatch_processor.incidents.false_alarms import FalseAlarmFilter, stored_false_alarms
from loopwatch_processor.incidents.gauges import gauges_of
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.incidents.notify import Notifier
from loopwatch_processor.incidents.repository import Incidents
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.store.database import Database, StoreError
from loopwatch_processor.store.scheduler import Job

log = logging.getLogger(__name__)

_EVERY: Final = 1.0
_FORGET_EVERY: Final = 600.0
_MAX_ENDED_READ: Final = 500


class IncidentService:
    """The constructor raises UsageError for an address in `notify` that cannot be used."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._incidents = Incidents(database)
        self._detection, self._retention = Detection(database, settings.rules), settings.retention
        self._filter = FalseAlarmFilter()
        self._accepted: list[Incident] = []
        self._unresolved: set[str] | None = None
        self._gauges = gauges_of([])
        addresses = enumerate(dict.fromkeys(address.strip() for address in settings.notify), 1)
        self._notifiers = [Notifier(database, address, number, settings.trace_url) for number, address in addresses]

    @property
    def errors(self) -> dict[str, int]:
        return {"incidents": self._detection.errors, "notify": sum(notifier.errors for notifier in self._notifiers)}

    def use_rules(self, rules: Rules) -> None:
        self._detection.rules = rules

    def false_alarm_filter(self) -> FalseAlarmFilter:
        """Once the store is open. It has read the marks, so that they hold for the first span after a restart."""
        try:
            self._read()
        except StoreError as error:
            log.warning("false alarms are counted until their marks can be read. %s", error)
        return self._filter

    def jobs(self) -> list[Job]:
        return [
            Job("detecting incidents", _EVERY, self._detection.catch_up, True, self._detection.has_work),
            Job("forgetting incidents", _FORGET_EVERY, lambda: self._detection.forget(self._retention), once=True),
            Job("reading the incidents", _EVERY, self._read),
            *(Job(f"notify {each.digest}", _EVERY, each.deliver, True, each.has_work) for each in self._notifiers),
        ]

    def metrics(self) -> Iterator[tuple[catalogue.Metric, Values]]:
        yield from self._gauges.items()

    def _read(self) -> None:
        self._filter.use(stored_false_alarms(self._database))
        unresolved = self._incidents.unresolved()
        if (ids := {each.id for each in unresolved}) != self._unresolved:  # one may have been accepted
            ended = self._incidents.find("resolved", limit=_MAX_ENDED_READ)
            self._accepted, self._unresolved = [each for each in ended if each.accepted], ids
        self._gauges = gauges_of([*unresolved, *self._accepted])
