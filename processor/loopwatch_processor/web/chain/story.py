"""All that the chain view shows of one chain."""

from collections import defaultdict
from typing import Final, NamedTuple

from loopwatch_core.model.findings import rank
from loopwatch_processor.common.codes import is_tag
from loopwatch_processor.store.rows import Review, StoredChain, StoredFinding, StoredSignal
from loopwatch_processor.web.chain import wording
from loopwatch_processor.web.chain.drawing import Drawing, draw
from loopwatch_processor.web.chain.rows import Card, Codes, rows_of

_MOST_OF_A_CODE: Final = 20


class Journey(NamedTuple):
    signal: StoredSignal
    fate: wording.Fate
    release: Review | None  # which made it feedback again


class CodeGroup(NamedTuple):
    code: str
    findings: list[StoredFinding]
    more: int


class Story(NamedTuple):
    chain: StoredChain
    focus: StoredFinding | None
    drawing: Drawing
    journeys: list[Journey]
    groups: list[CodeGroup]
    evidence: dict[str, str]  # by step
    broken: Card | None  # the step in focus, or the first that failed
    fate: Card | None  # of its signal


def tell(chain: StoredChain, step_id: str | None = None, code: str | None = None, unfolded: bool = False) -> Story:
    """The focus is the finding that was asked for, or else the one closest to the root cause."""
    order = {step.step_id: step.end if step.kind == "agent" else step.start for step in chain.steps}
    codes: Codes = {}
    for finding in chain.findings:
        codes.setdefault(finding.step_id, []).append(finding.labels.code)
    signals = sorted(chain.signals, key=lambda signal: order.get(signal.step_id, 0))
    released = {review.step_id: review for review in chain.reviews if _is_feedback_again(review)}
    findings = sorted(
        chain.findings,
        key=lambda found: (
            step_id not in (None, found.step_id),
            code not in (None, found.labels.code),
            is_tag(found.labels.code),
            rank(found.labels.code),
        ),
    )
    focus = findings[0] if findings and step_id in (None, findings[0].step_id) else None
    rows = rows_of(chain, signals, codes, unfolded)
    cards = [row for row in rows if isinstance(row, Card)]
    wanted = focus.step_id if focus else step_id
    broken = next((card for card in cards if card.step_id == wanted), None) if wanted else _first_failure(cards)
    return Story(
        chain,
        focus,
        draw(rows),
        [
            Journey(signal, wording.fate(signal, codes.get(signal.step_id, ())), released.get(signal.step_id))
            for signal in signals
        ],
        _groups(findings),
        {signal.step_id: signal.evidence for signal in signals},
        broken,
        next((card for card in cards if card.shape == "fate" and card.source is broken), None),
    )


def _first_failure(cards: list[Card]) -> Card | None:
    return next((card for card in cards if card.step and card.tone == "bad"), None)


def _is_feedback_again(review: Review) -> bool:
    return review.kind == "blocked" and review.state == "released"


def _groups(findings: list[StoredFinding]) -> list[CodeGroup]:
    """A tag (`info`) is left out where a real finding explains its step."""
    explained = {finding.step_id for finding in findings if finding.root}
    by_code = defaultdict(list)
    for finding in findings:
        if finding is findings[0] or not (is_tag(finding.labels.code) and finding.step_id in explained):
            by_code[finding.labels.code].append(finding)
    return [CodeGroup(code, found[:_MOST_OF_A_CODE], len(found[_MOST_OF_A_CODE:])) for code, found in by_code.items()]
