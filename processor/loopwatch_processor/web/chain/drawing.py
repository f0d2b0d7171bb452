"""Where each card and arrow of a chain goes. Lanes are columns, and time runs down.

A row holds one card, and arrows run down only in the gutters between lanes. So no arrow ever crosses a card.
"""

from collections import defaultdict
from typing import Final, NamedTuple

from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.web.chain.rows import Card, Row
from loopwatch_processor.web.rendering import duration

_PAGE: Final = 1150
_MARGIN: Final = 84  # for the times
_GUTTER: Final = 56
_NARROWEST, _WIDEST = 210, 380
_LINE: Final = 18
_PADDING: Final = 12
_START: Final = 24
_FOLD: Final = 28
_GAP: Final = 14
_INDENT: Final = 16
_TRACKS: Final = (0, 8, -8, 16)  # from the middle of a gutter
_BEND: Final = 8
_TIP: Final = 7


class Lane(NamedTuple):
    agent: str
    x: int


class Box(NamedTuple):
    card: Card
    x: int
    y: int
    width: int
    height: int
    time: str

    @property
    def middle(self) -> int:
        return self.y + self.height // 2


class Arrow(NamedTuple):
    path: str
    tip: str
    style: str  # a tone, `broken` or `call`
    mark: tuple[int, int] | None = None  # where it breaks


class Drawing(NamedTuple):
    width: int
    height: int
    lane_width: int
    lanes: list[Lane]
    boxes: list[Box]
    arrows: list[Arrow]
    folds: list[tuple[int, int]]  # y, and how many steps


def draw(rows: list[Row]) -> Drawing:
    agents = list(dict.fromkeys(row.agent for row in rows if isinstance(row, Card)))
    width = max(_NARROWEST, min(_WIDEST, (_PAGE - _MARGIN) // max(len(agents), 1) - _GUTTER))
    lanes = {agent: _MARGIN + at * (width + _GUTTER) for at, agent in enumerate(agents)}
    began = min((row.step.start for row in rows if isinstance(row, Card) and row.step), default=0)
    boxes: list[Box] = []
    folds, y = [], _GAP
    for row in rows:
        if isinstance(row, int):
            folds.append((y, row))
            y += _FOLD + _GAP
            continue
        if boxes and _fits_beside(row, boxes[-1].card, lanes):
            y = boxes[-1].y
        indent = _INDENT if row.step and row.step.outer and row.shape == "step" else 0
        boxes.append(Box(row, lanes[row.agent] + indent, y, width - indent, _height(row), _time(row, began)))
        y += _height(row) + _GAP
    arrows = _delegations(boxes, lanes, width) + _signals(boxes, lanes, width)
    size = _MARGIN + len(agents) * (width + _GUTTER), y
    return Drawing(*size, width, [Lane(*lane) for lane in lanes.items()], boxes, arrows, folds)


def _height(card: Card) -> int:
    return (
        _START
        if card.shape == "start"
        else _PADDING + _LINE * sum(map(bool, (True, card.detail, card.below, card.about)))
    )


def _fits_beside(card: Card, before: Card, lanes: dict[str, int]) -> bool:
    """The two ways of a misrouted signal share a row, if they lie on either side of its source."""
    if card.shape != "detour" or card.source is None:
        return False
    source = lanes[card.source.agent]
    return (lanes[card.agent] - source) * (lanes[before.agent] - source) < 0


def _time(card: Card, began: int) -> str:
    if card.step is None:
        return ""
    if card.alongside:
        return "in parallel"
    minutes, seconds = divmod((card.at - began) // SECOND, 60)
    return f"{minutes}m {seconds:02}s" if 0 < minutes < 100 else duration(card.at - began)


def _delegations(boxes: list[Box], lanes: dict[str, int], width: int) -> list[Arrow]:
    arrows = []
    for box in boxes:
        step = box.card.step
        if step and box.card.at == step.start and step.delegator in lanes and step.delegator != step.agent:
            start = lanes[step.delegator] + width // 2
            end, heading = (box.x, 1) if start < box.x else (box.x + box.width, -1)
            arrows.append(
                Arrow(f"M{start} {box.middle}H{end - heading * _TIP}", _tip(end, box.middle, heading), "call")
            )
    return arrows


def _signals(boxes: list[Box], lanes: dict[str, int], width: int) -> list[Arrow]:
    box_of = {box.card: box for box in boxes}
    taken: dict[int, list[int]] = defaultdict(lambda: [0] * len(_TRACKS))  # by gutter: how far down each track is used
    arrows = []
    for source, target in sorted(
        ((box_of[box.card.source], box) for box in boxes if box.card.source), key=lambda pair: pair[0].y
    ):
        lane = lanes[source.card.agent]
        gutter = lane - _GUTTER // 2 if lanes[target.card.agent] < lane else lane + width + _GUTTER // 2
        ends = taken[gutter]
        track = next((at for at, end in enumerate(ends) if end < source.middle), ends.index(min(ends)))
        ends[track] = max(ends[track], target.middle)
        arrows.append(_arrow(source, target, gutter + _TRACKS[track]))
    return arrows


def _arrow(source: Box, target: Box, x: int) -> Arrow:
    start, leaving = (source.x + source.width, 1) if x > source.x else (source.x, -1)
    end, heading = (target.x, 1) if x < target.x else (target.x + target.width, -1)
    top, bottom = source.middle, target.middle
    path = (
        f"M{start} {top}H{x - leaving * _BEND}Q{x} {top} {x} {top + _BEND}"
        f"V{bottom - _BEND}Q{x} {bottom} {x + heading * _BEND} {bottom}H{end - heading * _TIP}"
    )
    tip, tone = _tip(end, bottom, heading), target.card.tone
    return Arrow(path, tip, "broken", (x, bottom - 32)) if tone == "bad" else Arrow(path, tip, tone)


def _tip(x: int, y: int, heading: int) -> str:
    return f"M{x} {y}l{-heading * (_TIP + 2)} -5v10z"
