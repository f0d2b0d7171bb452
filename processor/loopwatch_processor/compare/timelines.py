"""A measure through time, and the moment at which it changed."""

from collections.abc import Collection, Mapping, Sequence
from typing import Final, NamedTuple

from msgspec.structs import replace

from loopwatch_processor.common.nanoseconds import HOUR, MINUTE
from loopwatch_processor.compare.measures import Measure
from loopwatch_processor.compare.rates import Share, fits_of_cuts, pooled
from loopwatch_processor.compare.sources import Side, Timeline
from loopwatch_processor.pipeline.counts import Counts, Place

# The log-likelihood by which a cut must beat the border between the sides, as the best of many cuts always gains some.
_CLEARLY_BETTER: Final = 5.0


class Stretch(NamedTuple):
    """A minute, an hour or a trace."""

    start: int
    share: Share
    first_hit: tuple[int, bytes] | None  # its time and its trace


class Onset(NamedTuple):
    began: int | None = None  # None if the data cannot say
    first_trace_id: str | None = None


class Timelines:
    """Those of some places on both sides. It reads all the places at once, and each range of time once."""

    def __init__(
        self, baseline: Side, candidate: Side, places: Collection[Place], counterparts: Mapping[Place, Place]
    ) -> None:
        self.are_periods = baseline.is_by_period  # and not single runs
        self._sides, self._counterparts = (baseline, candidate), counterparts
        new = {each for place in places for each in (place, place.runs)}
        self._places = {counterparts.get(place, place) for place in new}, new
        self._read: dict[tuple[int, int] | None, list[Timeline]] = {}

    def of(self, measure: Measure, within: tuple[int, int] | None = None) -> list[list[Stretch]]:
        """The baseline's stretches, and the candidate's."""
        if within not in self._read:
            self._read[within] = [_read(*each, within) for each in zip(self._sides, self._places, strict=True)]
        new = measure.place, measure.place.runs
        old = [self._counterparts.get(place, place) for place in new]
        return [_stretches(measure, side, *at) for side, at in zip(self._read[within], (old, new), strict=True)]

    def onset(self, measure: Measure, rises: bool, before: list[Stretch], after: list[Stretch], swing: float) -> Onset:
        if not (before and after):
            return Onset(None, next((each.first_hit[1].hex() for each in after if each.first_hit and rises), None))
        in_order = before[-1].start < after[0].start
        if not in_order:
            before = [Stretch(0, pooled(stretch.share for stretch in before), None)]
        timeline, border = before + after, len(before)
        fits = fits_of_cuts([stretch.share for stretch in timeline], rises)
        cut = max(range(len(fits)), key=fits.__getitem__)
        if fits[cut] - fits[border] < _CLEARLY_BETTER * swing:
            cut = border
        # If it is there from the candidate's first moment, it may have begun at any time that neither side covers.
        is_known = cut != border or _is_seen_from_its_birth(self._sides[1]) or (in_order and _meet(before, after))
        following = timeline[cut:]
        if is_known and in_order and self.are_periods and timeline[cut].start - timeline[cut - 1].start >= HOUR:
            following = self._to_the_minute(measure, timeline, cut, rises) or following
        first = next((stretch.first_hit for stretch in following if stretch.first_hit), None) if rises else None
        began = first[0] if first else following[0].start
        return Onset(began if is_known else None, first[1].hex() if first else None)

    def _to_the_minute(self, measure: Measure, timeline: list[Stretch], cut: int, rises: bool) -> list[Stretch]:
        """Looks again at the hour on either side of the cut, and gives what follows the finer one."""
        since, until = timeline[cut].start - HOUR, timeline[cut].start + HOUR
        near = [stretch for side in self.of(measure, (since, until)) for stretch in side]
        earlier = pooled(stretch.share for stretch in timeline if stretch.start < since)
        later = [stretch for stretch in timeline if stretch.start >= until]
        shares = [earlier, *(stretch.share for stretch in near), pooled(stretch.share for stretch in later)]
        fits = fits_of_cuts(shares, rises)[1:-1]
        return near[max(range(len(fits)), key=fits.__getitem__) :] + later if near else []


def _read(side: Side, places: Collection[Place], within: tuple[int, int] | None) -> Timeline:
    if within is None:
        return side.timeline(side.wanted, places)
    since, until = max(within[0], side.wanted.since or 0), min(within[1], side.wanted.until or within[1])
    return side.timeline(replace(side.wanted, since=since, until=until), places) if since < until else []


def _stretches(measure: Measure, timeline: Timeline, place: Place, of_runs: Place) -> list[Stretch]:
    stretches, is_of_runs = [], measure.among == ("runs",)
    for start, snapshot in timeline:
        if (counts := snapshot.get(place) or Counts()) or is_of_runs:
            runs = snapshot.get(of_runs)
            if (sample := measure.sample(counts, runs)).total:
                first = measure.first_hit(counts, runs) if sample.hits else None
                stretches.append(Stretch(start, Share(sample.hits, sample.total), first))
    return stretches


def _is_seen_from_its_birth(side: Side) -> bool:
    return side.wanted.since is None and (side.wanted.version is not None or side.wanted.policy is not None)


def _meet(before: Sequence[Stretch], after: Sequence[Stretch]) -> bool:
    gap = after[0].start - before[-1].start
    covered = before[-1].start - before[0].start + after[-1].start - after[0].start
    return gap <= max(MINUTE, 5 * covered / (len(before) + len(after)))
