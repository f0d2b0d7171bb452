"""What a chain's drawing shows, from top to bottom: its steps, and a card for the fate of each signal."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final

from loopwatch_core.model.findings import rank
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common.codes import finding_type
from loopwatch_processor.store.rows import StoredChain, StoredSignal, StoredStep
from loopwatch_processor.web.advice import failure_below
from loopwatch_processor.web.chain import wording
from loopwatch_processor.web.rendering import duration
from loopwatch_processor.web.summary import Tone

_SHORT: Final = 30  # rows of a chain that is never folded
_NEIGHBOURS: Final = 2
_SHORTEST_FOLD: Final = 3


@dataclass(eq=False)
class Card:
    agent: str
    shape: str  # step, start, fate or detour
    title: str
    detail: str
    tone: Tone = "plain"
    step: StoredStep | None = None
    at: int = 0
    step_id: str = ""  # if links to the step lead here
    codes: list[str] = field(default_factory=list)
    about: str = ""  # a step's kind, and how long it took
    below: str = ""  # what failed inside a step that hid it
    source: "Card | None" = None  # of a fate or a detour
    number: int = 0  # of the signal
    alongside: bool = False  # it ran in parallel with the call above

    @property
    def is_eventful(self) -> bool:
        return bool(self.number or self.codes or self.tone != "plain")


Row = Card | int  # or so many steps folded away
Codes = dict[str, list[str]]  # of each step's findings


def rows_of(chain: StoredChain, signals: list[StoredSignal], codes: Codes, unfolded: bool) -> list[Row]:
    cards = _with_fates(_step_cards(chain, codes), signals)
    return list(cards) if unfolded or len(cards) <= _SHORT else list(_folded(cards))


def _step_cards(chain: StoredChain, codes: Codes) -> list[Card]:
    eventful = codes.keys() | {signal.step_id for signal in chain.signals}
    working = {step.invocation for step in chain.steps if step.kind != "agent"}
    delegating = {step.delegator_invocation for step in chain.steps if step.kind == "agent"}
    addressees = {signal.labels.feedback_to for signal in chain.signals}
    below = {finding.step_id: cause for finding in chain.findings if (cause := failure_below(finding))}
    cards = []
    for step in chain.steps:
        card = _card(step, codes.get(step.step_id, []))
        card.below = below.get(step.step_id, "")
        if (
            step.kind != "agent"
            or not step.invocation
            or not (step.invocation in working or step.invocation in delegating)
        ):
            cards.append(card)
            continue
        has_an_ending = step.step_id in eventful or card.tone != "plain"
        # A graph that only runs its nodes would take a lane and show nothing in it.
        if has_an_ending or step.invocation in working or step.agent in addressees:
            step_id = "" if has_an_ending else step.step_id
            cards.append(Card(step.agent, "start", f"{step.name} starts", "", "plain", step, step.start, step_id))
        if has_an_ending:  # how an agent ended belongs after what it did
            card.title, card.at = f"{step.name} ends", step.end
            cards.append(card)
    cards.sort(key=lambda card: card.at)
    _mark_parallel(cards)
    return cards


def _card(step: StoredStep, codes: list[str]) -> Card:
    took = duration(step.end - step.start) if step.end > step.start and not step.inferred else ""
    about = " · ".join(filter(None, (wording.kind(step), took)))
    words = step.name, wording.verdict(step), wording.tone(step)
    if codes and step.outcome in ("ok", "unverified"):  # the call was fine, so only its finding says why it matters
        words = step.name, finding_type(min(codes, key=rank)).name, "warn"
    return Card(step.agent, "step", *words, step, step.start, step.step_id, codes, about)


def _mark_parallel(cards: list[Card]) -> None:
    busy_until: dict[tuple[str, str], int] = {}
    for card in cards:
        if (step := card.step) and step.kind in ACTIONS and not step.inferred:
            place = step.invocation, step.outer
            card.alongside = step.start < busy_until.get(place, 0)
            busy_until[place] = max(step.end, busy_until.get(place, 0))


def _with_fates(cards: list[Card], signals: list[StoredSignal]) -> list[Card]:
    places = {card.step_id: at for at, card in enumerate(cards) if card.step_id}
    following = defaultdict(list)
    for number, signal in enumerate(signals, 1):
        if (at := places.get(signal.step_id)) is None:
            continue
        source, labels = cards[at], signal.labels
        source.number = number
        consumed_at = places.get(signal.consumer, at)
        consumer = cards[consumed_at].step if consumed_at > at else None
        # A fate stands before the step that got the signal, but after the guardrail that stopped it.
        at = at if consumer is None else consumed_at if consumer.kind == "guardrail" else consumed_at - 1
        fate = wording.fate(signal, source.codes)
        following[at].append(Card(labels.feedback_to, "fate", *fate, source=source, number=number))
        if labels.delivery == "misrouted" and (heard_by := signal.heard_by or (consumer and consumer.agent)):
            following[at].append(Card(heard_by, "detour", *wording.DETOUR, source=source, number=number))
    return [each for at, card in enumerate(cards) for each in (card, *following[at])]


def _folded(cards: list[Card]) -> Iterator[Row]:
    marks = [0, len(cards) - 1, *(at for at, card in enumerate(cards) if card.is_eventful)]
    kept = {at + offset for at in marks for offset in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}
    quiet: list[Card] = []
    for at, card in enumerate(cards):
        if at not in kept:
            quiet.append(card)
            continue
        yield from [len(quiet)] if len(quiet) >= _SHORTEST_FOLD else quiet
        quiet = []
        yield card
