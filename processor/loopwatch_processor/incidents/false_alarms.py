"""Kinds of finding that a person has marked as wrong, and the sink that keeps them from every other sink."""

from collections.abc import Sequence
from copy import copy
from typing import Final, NamedTuple

from msgspec.structs import replace
from sqlalchemy import select

from loopwatch_core.model.steps import Signal, Step
from loopwatch_core.outcome.verdicts import OVERRULED
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Evaluation, Record
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.schema import false_alarms

# Some findings only put a verdict into words. If the finding is wrong then so is the verdict, which metrics count too.
_CODE_OF: Final = {
    "misrouted": "FDB-006",
    "dropped": "FDB-007",
    "quarantined": "FDB-007",
    "stripped": "FDB-008",
    "ignored": "FDB-009",
}
_FAILED, _EMPTY, _SILENT, _WRITE_LOST = "FDB-001", "FDB-002", "FDB-003", "FDB-005"


class FalseAlarm(NamedTuple):
    """A mark on a finding's code. An empty service or step stands for all."""

    code: str
    service: str
    step: str
    who: str
    why: str
    at: int

    @property
    def key(self) -> tuple[str, str, str]:
        return self.code, self.service, self.step

    def explains(self, incident: Incident) -> bool:
        """Whether the incident is about what this mark calls wrong."""
        if self.service not in ("", incident.service) or self.step not in ("", incident.step):
            return False
        if incident.measure in ("failed", "reason") and incident.kind in ACTIONS:
            of_its_step = (each for each in incident.symptoms if each.step == incident.step)
            is_silent = any(each.measure == "silent" or each.value == _SILENT for each in of_its_step)
            return self.code in _codes_of_failure(incident.kind, is_silent)
        named = {"empty": _EMPTY, "silent": _SILENT}.get(incident.measure)
        return self.code == (named or _CODE_OF.get(incident.value, incident.value))


def stored_false_alarms(database: Database) -> list[FalseAlarm]:
    query = select(*(false_alarms.c[name] for name in FalseAlarm._fields)).order_by(false_alarms.c.at)
    with database.read() as connection:
        return [FalseAlarm(*row) for row in connection.execute(query)]


def _codes_of_failure(kind: str, is_silent: bool) -> list[str]:
    return [_FAILED, *[_SILENT] * is_silent, *[_WRITE_LOST] * (kind == "memory_write")]


class FalseAlarmFilter:
    """The sink before those that count. It takes marked findings out, and makes the verdicts behind them unknown."""

    def __init__(self) -> None:
        self._keys: frozenset[tuple[str, str, str]] = frozenset()

    def use(self, marks: Sequence[FalseAlarm]) -> None:
        """From any thread."""
        self._keys = frozenset(mark.key for mark in marks)

    def on_judged(self, judged: Judged) -> None:
        if not self._keys:
            return
        judged.findings = [
            each
            for each in judged.findings
            if not (self._is_marked(each.code, each.step) or self._is_misjudged(each.step))
        ]
        judged.signals = self._corrected(judged.signals)
        judged.stated_signals = self._corrected(judged.stated_signals)
        judged.steps, judged.context = (
            [_unverified(step) if self._is_misjudged(step) else step for step in steps]
            for steps in (judged.steps, judged.context)
        )

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """No finding is about one."""

    def _is_marked(self, code: str | None, step: Step) -> bool:
        services, names = ("", step.origin.service), ("", step.name)
        return any((code, service, name) in self._keys for service in services for name in names)

    def _is_misjudged(self, step: Step) -> bool:
        verdict = step.verdict
        if step.kind not in ACTIONS or verdict.outcome not in ("failed", "empty"):
            return False
        codes = [_EMPTY] if verdict.outcome == "empty" else _codes_of_failure(step.kind, verdict.silent)
        return any(self._is_marked(code, step) for code in codes)

    def _corrected(self, signals: list[Signal]) -> list[Signal]:
        kept = []
        for signal in signals:
            if self._is_marked(_CODE_OF.get(signal.delivery), signal.step):
                signal = replace(signal, delivery="unknown", response="unknown")
            elif self._is_marked(_CODE_OF.get(signal.response), signal.step):
                signal = replace(signal, response="unknown")
            if not self._is_misjudged(signal.step):
                kept.append(signal)
        return kept


def _unverified(step: Record) -> Record:
    step = copy(step)  # a run that is still going has the original
    step.verdict = OVERRULED
    return step
