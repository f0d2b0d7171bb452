"""The changes that people ask for. Each raises UsageError if it cannot be made."""

import codecs
import json
import math
import sys
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from loopwatch_core.breakers.fleet.policy import as_part
from loopwatch_core.errors import UsageError
from loopwatch_core.shared.policies import DEFAULT, NAME, label
from loopwatch_core.text.excerpts import encodable
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.learning.policies import model
from loopwatch_processor.learning.policies.canaries import evidence_for, trial_of
from loopwatch_processor.learning.policies.model import (
    Attribution,
    Canary,
    Made,
    PolicyChange,
    PolicyState,
    PolicyTarget,
    PolicyVersion,
)
from loopwatch_processor.learning.policies.repository import PolicyRecords
from loopwatch_processor.learning.policies.trial import Result
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.store import Store

MOST_BYTES: Final = 256 * 1024


class Value(NamedTuple):
    value: str
    is_json: bool = False


def value_of_text(text: str, is_json: bool) -> Value:
    if "\0" in text or encodable(text) != text:
        raise UsageError("The value is not text: it holds a NUL, or bytes that are not UTF-8.")
    if len(text.encode()) > MOST_BYTES:
        raise UsageError(f"A value has at most {MOST_BYTES // 1024} KiB.")
    if is_json:
        try:
            json.loads(text, parse_constant=_finite, parse_float=_finite)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"The value is not JSON: {error}.") from error
    return Value(text, is_json)


def value_of_file(path: str, is_json: bool) -> Value:
    """`-` is standard input. How an editor marks the encoding and ends lines is no part of a prompt."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).expanduser().open("rb") as file:
            content = file.read(4 * MOST_BYTES)
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text of at most {MOST_BYTES // 1024} KiB.") from error
    if not text.strip():
        raise UsageError(f"{path} is empty. For an empty value, write --value ''.")
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    return value_of_text(text, is_json or path.lower().endswith(".json"))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


_LONGEST_PROPOSAL_ID: Final = 16


class Answered(NamedTuple):
    id: str
    signal_at: int


def find_answered(database: Database, given: str) -> Answered:
    """By the id of a proposal or of a trace, or by the start of one."""
    digits = given.strip().lower()
    if not (4 <= len(digits) <= 32 and set(digits) <= set("0123456789abcdef")):
        raise UsageError(f"--answers: {given[:40]!r} is neither a proposal's id nor a trace id.")
    if len(digits) <= _LONGEST_PROPOSAL_ID and (proposal := Proposals(database).get(digits)) is not None:
        return Answered(proposal.id, proposal.first_signal_at)
    chain = Store(database).chain(digits)
    times = [event.at for events in (chain.signals, chain.findings) for event in events] if chain else []
    if chain is None or not times:
        raise UsageError(
            f"--answers: the store holds no proposal {digits}, and no such trace with a signal or finding."
        )
    return Answered(chain.trace_id, min(times))


_LONGEST_CANARY: Final = 30 * 86400
_LONGEST_NAME: Final = 200
_LONGEST_REASON: Final = 1_000


class Reference(NamedTuple):
    """A policy as a user names it. What is None is worked out, where only one thing fits."""

    name: str
    number: int | None = None
    service: str | None = None
    environment: str | None = None

    @classmethod
    def parse(cls, text: str, service: str | None = None, environment: str | None = None) -> "Reference":
        name, at, version = text.strip().partition("@")
        if not NAME.fullmatch(name):
            raise UsageError(f"{name[:80]!r} is not a policy's name, which has 1 to 64 letters, digits, _ . - or /.")
        if at and version != "default" and not (version.isascii() and version.isdigit() and len(version) < 9):
            raise UsageError(f"{version[:40]!r} is not a version. Write one as {name}@2.")
        number = None if not at else DEFAULT if version == "default" else int(version)
        return cls(name, number, *(as_part(storable(part)) if part else None for part in (service, environment)))

    def fits(self, service: str, environment: str) -> bool:
        return self.service in (None, service) and self.environment in (None, environment)


class PolicyOperations:
    """The changes that people make to policies, from the command line or the page."""

    def __init__(self, database: Database, clock: Callable[[], int] = time.time_ns) -> None:
        self.records = PolicyRecords(database)
        self._clock = clock

    def add(
        self, wanted: Reference, value: Value, who: str, why: str, answered: Answered | None = None
    ) -> PolicyVersion:
        if wanted.number is not None:
            raise UsageError(f"A version never changes, and is numbered for you. Add {wanted.name}, without the @.")
        signed, target = self._sign(who, why), self._target(wanted, self._places_of(wanted.name))
        answers, signal_at = answered or ("", 0)
        about = target._asdict() | signed._asdict() | value._asdict()
        return self.records.add(PolicyVersion(number=0, answers=answers, signal_at=signal_at, **about))

    def canary(self, wanted: Reference, share: float, seconds: float, who: str, why: str) -> Sequence[PolicyChange]:
        if not 0 < share < 1:
            raise UsageError("A canary's share is above 0 and below 100%, so that both versions get conversations.")
        if not 0 < seconds <= _LONGEST_CANARY:
            raise UsageError("A canary lasts more than 0 seconds, and at most 30 days.")
        signed, (target, version) = self._sign(who, why), self._deployment(wanted)
        canary = Canary(version.number, share, signed.at, signed.at + int(seconds * SECOND))
        return self.records.change(target, lambda state: model.start_canary(state, canary, signed))

    def promote(self, wanted: Reference, who: str, why: str, override: bool = False) -> Sequence[PolicyChange]:
        signed, (target, version) = self._sign(who, why), self._deployment(wanted)
        seen = self.state(target)
        result: Result = ""
        if seen.canary is not None and seen.canary.number == version.number:
            result, _ = trial_of(self.records.database, seen, seen.canary).verdict()
        evidence = evidence_for(self.records, target, version)
        objection = (evidence._replace(canary=result) if result == "worse" else evidence).objection(
            seen, version.number
        )
        what = label(version.name, version.number)

        def step(state: PolicyState) -> Made:
            if (state.current, state.canary) != (seen.current, seen.canary):
                raise UsageError(f"{version.name} has changed just now. Look at `loopwatch policy history` first.")
            made = model.promote(state, version.number, objection is not None, result, signed)
            if objection is not None and not override:
                raise UsageError(f"{what} is not promoted: {objection}. To promote it all the same, add --override.")
            return made

        return self.records.change(target, step)

    def rollback(self, wanted: Reference, who: str, why: str) -> Sequence[PolicyChange]:
        signed, target = self._sign(who, why), self.existing(wanted).target
        return self.records.change(target, lambda state: model.roll_back(state, wanted.number, signed))

    def existing(self, wanted: Reference) -> PolicyState:
        fitting = [state for state in self.records.states(wanted.name) if wanted.fits(*state.target[:2])]
        if not fitting:
            raise self._unknown(wanted)
        return self.state(self._target(wanted, [state.target[:2] for state in fitting]))

    def version(self, wanted: Reference) -> PolicyVersion:
        """The newest, if none is named."""
        if not (newest := self.records.newest_number(wanted.name)):
            raise self._unknown(wanted._replace(service=None, environment=None))
        if wanted.number == DEFAULT:
            raise UsageError("The default stands in the agent's code. Return to it with `loopwatch policy rollback`.")
        if (found := self.records.version(wanted.name, wanted.number or newest)) is None:
            raise UsageError(f"There is no {label(wanted.name, wanted.number or 0)}. The newest is {newest}.")
        return found

    def _deployment(self, wanted: Reference) -> tuple[PolicyTarget, PolicyVersion]:
        version = self.version(wanted)
        if wanted.number is None:
            raise UsageError(f"Name the version, such as {label(version.name, version.number)}, which is the newest.")
        if wanted.service is None and wanted.environment is not None:
            wanted = wanted._replace(service=version.service)
        places = self._places_of(wanted.name)
        of_its_service = [place for place in places if place[0] == version.service and wanted.fits(*place)]
        return self._target(wanted, of_its_service or places), version

    def _places_of(self, name: str) -> list[tuple[str, str]]:
        return [state.target[:2] for state in self.records.states(name)]

    def _target(self, wanted: Reference, likeliest: Collection[tuple[str, str]]) -> PolicyTarget:
        if wanted.service and wanted.environment:
            return PolicyTarget(wanted.service, wanted.environment, wanted.name)
        for places in (likeliest, self.records.places_seen()):
            fitting = [PolicyTarget(*place, wanted.name) for place in sorted(places) if wanted.fits(*place)]
            if len(fitting) > 1:
                choices = ", ".join(target.place for target in fitting[:10])
                raise UsageError(f"Say which with --service and --environment: {choices}.")
            if fitting:
                return fitting[0]
        if wanted.service is None:
            raise UsageError("Name the agent's service with --service: the store holds no run that fits.")
        return PolicyTarget(wanted.service, UNKNOWN, wanted.name)

    def state(self, target: PolicyTarget) -> PolicyState:
        return next(
            (state for state in self.records.states(target.name) if state.target == target), PolicyState(target)
        )

    def _unknown(self, wanted: Reference) -> UsageError:
        there = " there" if wanted.service or wanted.environment else ""
        return UsageError(f"There is no policy {wanted.name}{there}. `loopwatch policy list` shows them all.")

    def _sign(self, who: str, why: str) -> Attribution:
        if not (who.strip() and why.strip()):
            raise UsageError("Say who you are and why: every change is recorded with both.")
        return Attribution(
            self._clock(), storable(who.strip()[:_LONGEST_NAME]), storable(why.strip()[:_LONGEST_REASON])
        )
