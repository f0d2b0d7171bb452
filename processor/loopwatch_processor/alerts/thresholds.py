"""Reads a thresholds file. What it leaves out comes from the one that ships."""

import re
from pathlib import Path
from typing import Annotated, Any, Final, Literal

import msgspec
import yaml
from msgspec import Meta, Struct

from loopwatch_core.config import seconds
from loopwatch_core.config.safe_yaml import BoundedLoader
from loopwatch_core.errors import UsageError, did_you_mean

SHIPPED: Final = Path(__file__).with_name("thresholds.yaml")

_UNITS: Final = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_Count = Annotated[int, Meta(ge=1)]
_Positive = Annotated[float, Meta(gt=0, le=10**9)]


class Proportion(float):
    """Above 0 and below 1."""


class Duration(int):
    """Seconds, which print as Prometheus spells them."""

    def __str__(self) -> str:
        return next(f"{self // size}{unit}" for unit, size in _UNITS.items() if self % size == 0)

    def __format__(self, _: str) -> str:
        return str(self)


class Url(str):
    """With no slash at its end."""


class _Section(Struct, forbid_unknown_fields=True):
    pass


class LinkTargets(_Section):
    page: Url
    runbooks: Url | None


class Windows(_Section):
    short: Duration
    medium: Duration
    long: Duration
    history: Duration
    evaluate_every: Duration
    hold: Duration
    long_hold: Duration

    def __post_init__(self) -> None:
        if not self.evaluate_every <= self.short < self.medium < self.long <= self.history:
            raise ValueError("these must grow in this order: evaluate_every, short, medium, long, history")
        if self.evaluate_every > 4 * 60:
            raise ValueError("evaluate_every must be 4m or less, as Prometheus forgets a series after 5m")
        if self.medium > 12 * 3600:
            raise ValueError("medium must be 12h or less, to tell one time of the day from another")


class EvidenceLimits(_Section):
    min_calls: _Count
    min_events: _Count
    min_spread_events: _Count
    sigmas: Annotated[float, Meta(ge=0, le=100)]


class Health(_Section):
    feedback_return: Proportion
    tool_success: Proportion
    memory_write_ticket: Proportion
    policy_effectiveness: Proportion
    min_policy_changes: _Count
    evaluation_spread: _Positive
    loop_latency: Duration


class ToolFloor(_Section):
    tool: str
    success: Proportion
    service: str | None = None


class Volume(_Section):
    feedback_below: Proportion
    quiet_below: Proportion
    quiet_min_steps: _Count


class StuckLoops(_Section):
    min_count: _Count
    min_share: Proportion


class Breakers(_Section):
    forced_open_for: Duration


class QuarantineLimits(_Section):
    max_items: _Count
    max_age: Duration


class ProcessorLimits(_Section):
    journal_full: Proportion
    max_lag_mb: _Count


class Thresholds(_Section):
    links: LinkTargets
    windows: Windows
    evidence: EvidenceLimits
    health: Health
    volume: Volume
    stuck_loops: StuckLoops
    breakers: Breakers
    quarantine: QuarantineLimits
    processor: ProcessorLimits
    tools: tuple[ToolFloor, ...] = ()
    severities: dict[str, Literal["page", "ticket", "none"]] = {}
    kubernetes_labels: dict[str, str] = {}


def load(path: Path = SHIPPED) -> Thresholds:
    sections = _read(SHIPPED)
    for name, given in _read(path).items():
        shipped = sections.get(name)
        sections[name] = shipped | given if isinstance(shipped, dict) and isinstance(given, dict) else given
    try:
        _refuse_unknown_keys(sections)
        return msgspec.convert(sections, Thresholds, strict=False, dec_hook=_convert)
    except (ValueError, msgspec.ValidationError) as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise UsageError(": ".join(filter(None, (str(path), place.rstrip("`"), problem)))) from error


def unknown(key: object, known: tuple[str, ...]) -> str:
    return f"unknown key {key}; " + (did_you_mean(str(key), known) or f"the keys are {', '.join(known)}")


class _UniqueKeyLoader(BoundedLoader):
    """PyYAML lets a second `health:` replace the first without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            document = yaml.load(file, _UniqueKeyLoader)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict | None):
        raise UsageError(f"{path} must hold sections such as `health:`, each with its keys below it")
    return {name: section for name, section in (document or {}).items() if section is not None}


def _refuse_unknown_keys(sections: dict[str, Any]) -> None:
    types = {field.name: field.type for field in msgspec.structs.fields(Thresholds)}
    for name, section in sections.items():
        if name not in types:
            raise ValueError(unknown(name, tuple(types)))
        known = getattr(types[name], "__struct_fields__", None)
        for key in section if known and isinstance(section, dict) else ():
            if known and key not in known:
                raise ValueError(f"{name}: {unknown(key, known)}")


def _convert(kind: type, value: object) -> object:
    return {Proportion: _share, Duration: _duration, Url: _url}[kind](value)


def _share(value: object) -> Proportion:
    written = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+|\d\.?\d*e-\d+) ?(%?)", str(value).strip())
    share = float(written[1]) / (100 if written[2] else 1) if written else 0
    if not 0 < share < 1:
        raise ValueError(f"{value!r} is not a share above 0 and below 100%, such as 80% or 0.8")
    return Proportion(share)


def _duration(value: object) -> Duration:
    if not str(value).strip()[-1:].isalpha():
        raise ValueError(f"{value!r} needs a unit, as in 90s, 15m, 12h or 7d")
    length = seconds(value)
    if length < 1:
        raise ValueError(f"{value!r} is less than 1s")
    return Duration(round(length))


def _url(value: object) -> Url:
    if not re.fullmatch(r"https?://[^\s{}?#/][^\s{}?#]*", str(value).strip()):
        raise ValueError(f"{value!r} is not a URL such as https://loopwatch.example.com, with no ? or #")
    return Url(str(value).strip().rstrip("/"))
