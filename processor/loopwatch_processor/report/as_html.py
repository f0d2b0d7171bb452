"""The page's views of a store, as one file that loads nothing and runs no script."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Final

from markupsafe import Markup
from msgspec.structs import replace

from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.pipeline.blind_spots import BlindSpots
from loopwatch_processor.report.savings import Saving
from loopwatch_processor.store.rows import Filter, Review, StoredChain, StoredFinding
from loopwatch_processor.store.store import Store
from loopwatch_processor.web.briefing import brief
from loopwatch_processor.web.chain.story import tell
from loopwatch_processor.web.links import FileLinks
from loopwatch_processor.web.rendering import render, style_sheet
from loopwatch_processor.web.summary import FindingPlace, summarise, without_drills
from loopwatch_processor.web.views.findings import by_step
from loopwatch_processor.web.views.review import STATES
from loopwatch_processor.web.watched import ENOUGH_RUNS

MOST_CHAINS: Final = 100
_CHAINS_SIZE: Final = 4_000_000  # characters
_MOST_PLACES: Final = 25
_MOST_FINDINGS: Final = 500
_MOST_ITEMS: Final = 50
_AT_ONCE: Final = 1_000


def html_report(
    store: Store,
    trace_url: str | None = None,
    savings: Sequence[Saving] = (),
    problems: Sequence[str] = (),
    version: str | None = None,
    incidents: Sequence[Incident] = (),
    blind_spots: BlindSpots | None = None,
) -> str:
    """The report on a store, as one HTML file.

    Files get passed around, so it holds no blocked content. `problems` are those of reading the input.
    """
    wanted, links = Filter(version=version), FileLinks(trace_url)
    counts = without_drills(store.totals(wanted), wanted)
    summary = summarise(counts)
    places = summary.top_findings[:_MOST_PLACES]
    queue = (item for item in _review_items(store) if version in (None, item.version))
    items = list(islice(queue, _MOST_ITEMS))
    linked = [*(saving.trace_id for saving in savings[:_MOST_PLACES]), *(item.trace_id for item in items)]
    briefings = [brief(store, incident) for incident in incidents[:_MOST_PLACES]]
    firsts = [briefing.chain_id for briefing in briefings]
    codes = {place.first_trace_id: place.code for place in reversed(places)}
    codes |= {each.finding.trace_id: each.finding.labels.code for each in reversed(briefings) if each.finding}
    views, findings = _chain_views(_examples(store, wanted, firsts, places, linked), codes, links)
    rows = by_step(sorted(findings, key=lambda finding: -finding.at))[:_MOST_FINDINGS]
    explained = {(each.service, step) for each in incidents for step in each.steps}
    style = style_sheet()
    return render(
        "one_file.html",
        links=links,
        style=Markup(style),
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        summary=summary if counts else None,
        briefings=briefings,
        more_incidents=len(incidents) - len(briefings),
        enough_runs=ENOUGH_RUNS,
        unexplained=[place for place in places if (place.service, place.step) not in explained],
        blind_spots=blind_spots.found()[:_MOST_PLACES] if blind_spots else [],
        is_blind=blind_spots is not None and blind_spots.are_wide,
        asked={},
        most=_MOST_PLACES,
        version=version,
        extent=store.extent(),
        chains=views,
        rows=rows,
        listed=sum(map(len, rows)),
        total=sum(count.total for count in counts if count.labels.what == "finding"),
        rules=store.reviews.rules() if version is None else [],  # their counts span all versions
        items=items,
        more_items=sum(1 for _ in queue),
        savings=savings,
        problems=problems,
    )


def _review_items(store: Store) -> Iterator[Review]:
    for state in STATES:
        page = store.reviews.page(state, limit=_AT_ONCE)
        yield from page.items
        while page.next:
            page = store.reviews.page(state, limit=_AT_ONCE, after=page.next)
            yield from page.items


def _chain_views(
    examples: Iterator[StoredChain], codes: dict[str, str], links: FileLinks
) -> tuple[list[Markup], list[StoredFinding]]:
    """As many as fit, and their findings. `codes` has the finding to focus on in each. `links` learns which fit."""
    views: list[Markup] = []
    findings: list[StoredFinding] = []
    room = _CHAINS_SIZE
    for stored in examples:
        story = tell(stored, code=codes.get(stored.trace_id))
        view = render("parts/chain_in_file.html", story=story, links=links, unfold="")
        if len(view) <= room:
            room -= len(view)
            views.append(Markup(view))
            links.included.add(stored.trace_id)
            findings += stored.findings
        if len(views) == MOST_CHAINS or room < _CHAINS_SIZE // 100:
            break
    return views, findings


def _examples(
    store: Store, wanted: Filter, firsts: list[str], places: list[FindingPlace], linked: list[str]
) -> Iterator[StoredChain]:
    """Each incident and each top finding gets one chain before any gets a second."""
    of_places = [
        _latest(store, replace(wanted, codes=(place.code,), service=place.service, agent=place.agent, step=place.step))
        for place in places
    ]
    trace_ids = chain(
        firsts,
        (place.first_trace_id for place in places),
        linked,
        chain.from_iterable(zip_longest(*of_places)),
        _latest(store, wanted, _MOST_FINDINGS),
    )
    return filter(None, map(store.chain, dict.fromkeys(filter(None, trace_ids))))


def _latest(store: Store, wanted: Filter, limit: int = MOST_CHAINS) -> list[str]:
    return [finding.trace_id for finding in store.findings(wanted, limit).items]
