"""The overview's figures, from a store's counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Final, Literal, NamedTuple

from loopwatch_core.model.findings import rank
from loopwatch_core.vocabulary import ACTIONS, DRILL
from loopwatch_processor.common import health
from loopwatch_processor.common.codes import finding_type, is_tag
from loopwatch_processor.common.health import health_figures
from loopwatch_processor.store.rows import Count, Filter

Tone = Literal["good", "bad", "warn", "plain"]

_DELIVERIES: Final[dict[str, Tone]] = {
    "delivered": "good",
    "stripped": "bad",
    "misrouted": "bad",
    "dropped": "bad",
    "lost": "bad",
    "missing": "bad",
    "quarantined": "warn",
    "expected": "plain",
    "unknown": "plain",
}
_RESPONSES: Final[dict[str, Tone]] = {
    "recovered": "good",
    "escalated": "good",
    "continued": "good",
    "repeated": "bad",
    "ignored": "bad",
    "unknown": "plain",
}


class Part(NamedTuple):
    word: str
    total: int
    tone: Tone


class Stage(NamedTuple):
    name: str
    parts: list[Part]

    @property
    def total(self) -> int:
        return sum(part.total for part in self.parts)

    @property
    def good(self) -> int:
        return sum(part.total for part in self.parts if part.tone == "good")


class FindingPlace(NamedTuple):
    """One finding in one place."""

    code: str
    service: str
    agent: str
    step: str
    total: int
    first_trace_id: str


class Overview(NamedTuple):
    runs: Counter[str]
    steps: int
    health: dict[str, health.Figure]
    funnel: list[Stage]
    top_findings: list[FindingPlace]


def without_drills(counts: Iterable[Count], wanted: Filter) -> list[Count]:
    """The counts without those of drills. Their faults are planted, so they count only where they are asked for."""
    return [count for count in counts if wanted.environment == DRILL or count.labels.environment != DRILL]


def summarise(counts: Sequence[Count]) -> Overview:
    """The overview's figures for these counts."""
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for labels, total, *_ in counts:
        sums[labels.what][labels.outcome] += total
        if labels.what == "step" and labels.kind in ACTIONS:
            sums[labels.kind][labels.outcome] += total
            if labels.outcome == "failed":
                sums["failures"]["silent" if labels.silent else "reported"] += total
        elif labels.what == "signal":
            sums["deliveries"][labels.delivery] += total
            sums["fates"]["expected" if labels.expected else labels.delivery] += total
            if labels.delivery == "delivered":
                sums["responses"][labels.response] += total
    missing = sums["fates"]["missing"] = sums["missing"].total()
    figures = health_figures(
        sums["deliveries"], missing, sums["fates"]["expected"], tools=sums["tool"], memory_writes=sums["memory_write"]
    )
    funnel = [
        _stage("noticed", sums["failures"], {"reported": "good", "silent": "bad"}),
        _stage("delivered", sums["fates"], _DELIVERIES),
        _stage("acted_on", sums["responses"], _RESPONSES),
    ]
    return Overview(sums["run"], sums["step"].total(), figures, funnel, _ranked(counts))


def _stage(name: str, totals: Counter[str], tones: dict[str, Tone]) -> Stage:
    words = dict.fromkeys([*tones, *totals])
    return Stage(name, [Part(word, totals[word], tones.get(word, "plain")) for word in words if totals[word]])


def _ranked(counts: Sequence[Count]) -> list[FindingPlace]:
    """As in the text report: errors first, and then the most frequent."""
    groups: dict[tuple[str, str, str, str], list[Count]] = defaultdict(list)
    for count in counts:
        labels = count.labels
        if labels.what == "finding" and not is_tag(labels.code):
            groups[labels.code, labels.service, labels.agent, labels.step].append(count)
    places = [
        FindingPlace(
            *key, sum(count.total for count in group), min(group, key=lambda count: count.first_at).first_trace_id
        )
        for key, group in groups.items()
    ]
    return sorted(places, key=lambda at: (finding_type(at.code).severity != "error", -at.total, rank(at.code), at))
