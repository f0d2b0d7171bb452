"""When a change began, and the first trace that shows it."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from loopwatch_processor.diff.measures import Measure
from loopwatch_processor.diff.sides import Side, Stretch
from loopwatch_processor.diff.sources import HOUR, MINUTE
from loopwatch_processor.rates import Share, fits_of_cuts, pooled

# The log-likelihood by which a cut must beat the border between the sides, as the best of many cuts always gains some.
_CLEARLY_BETTER: Final = 5.0


class Onset(NamedTuple):
    began: int | None = None  # None if the data cannot say
    first_trace_id: str | None = None


def onset_of(measure: Measure, baseline: Side, candidate: Side, design_effect: float) -> Onset:
    rises = candidate.share(measure).rate > baseline.share(measure).rate
    before, after = baseline.timeline(measure), candidate.timeline(measure)
    if not (before and after):
        first = candidate.first_hit(measure)
        return Onset(None, first[1] if first and rises else None)
    in_order = before[-1].start < after[0].start
    if not in_order:
        before = [Stretch(0, pooled(stretch.share for stretch in before), None)]
    timeline, border = before + after, len(before)
    fits = fits_of_cuts([stretch.share for stretch in timeline], rises)
    cut = max(range(len(fits)), key=fits.__getitem__)
    if fits[cut] - fits[border] < _CLEARLY_BETTER * design_effect:
        cut = border
    # If it is there from the candidate's first moment, it may have begun at any time that neither side covers.
    is_known = cut != border or _is_seen_from_its_birth(candidate) or (in_order and _meet(before, after))
    following = timeline[cut:]
    if is_known and in_order and timeline[cut].start - timeline[cut - 1].start >= HOUR:
        following = _to_the_minute(measure, (baseline, candidate), timeline, cut, rises) or following
    first = next((stretch.first_hit for stretch in following if stretch.first_hit), None) if rises else None
    began = first[0] if first else following[0].start
    return Onset(began if is_known else None, first[1] if first else None)


def _is_seen_from_its_birth(side: Side) -> bool:
    return side.wanted.since is None and (side.wanted.version is not None or side.wanted.policy is not None)


def _meet(before: Sequence[Stretch], after: Sequence[Stretch]) -> bool:
    gap = after[0].start - before[-1].start
    covered = before[-1].start - before[0].start + after[-1].start - after[0].start
    return gap <= max(MINUTE, 5 * covered / (len(before) + len(after)))


def _to_the_minute(
    measure: Measure, sides: tuple[Side, Side], timeline: list[Stretch], cut: int, rises: bool
) -> list[Stretch]:
    """Looks again at the hour on either side of the cut, and gives what follows the finer one."""
    since, until = timeline[cut].start - HOUR, timeline[cut].start + HOUR
    near = [stretch for side in sides for stretch in side.close_up(measure, since, until)]
    earlier: Share = pooled(stretch.share for stretch in timeline if stretch.start < since)
    later = [stretch for stretch in timeline if stretch.start >= until]
    shares = [earlier, *(stretch.share for stretch in near), pooled(stretch.share for stretch in later)]
    fits = fits_of_cuts(shares, rises)[1:-1]
    return near[max(range(len(fits)), key=fits.__getitem__) :] + later if near else []
