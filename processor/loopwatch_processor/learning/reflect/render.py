"""A reflection as text, Markdown or JSON."""

from collections.abc import Iterator
from typing import Any, Final

import msgspec

from loopwatch_processor.common.periods import local, rfc3339
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.common.wording import in_markdown, service_name
from loopwatch_processor.learning.admission.checks import AdmissionCheck, Candidate, Need, runs_in
from loopwatch_processor.learning.reflect.proposals import Proposal
from loopwatch_processor.learning.reflect.reflection import Reflection

_HELD_BACK_SHOWN: Final = 20
_LONGEST_QUOTE: Final = 200
_CLOSING: Final = "Nothing was applied. To make a proposal a lesson: loopwatch lessons add --proposal ID"

_Section = tuple[str, list[tuple[str, str]]]  # a heading, and labelled lines


def as_text(found: Reflection) -> str:
    blocks = ["\n".join(map(plain, _opening(found)))]
    for heading, rows in _sections(found):
        blocks.append("\n".join([plain(heading), *(f"   {label:<15}{plain(text)}" for label, text in rows)]))
    return "\n\n".join([*blocks, *map(plain, _ending(found))]) + "\n"


def as_markdown(found: Reflection) -> str:
    blocks = ["# Proposals", *map(in_markdown, _opening(found))]
    for heading, rows in _sections(found):
        blocks += f"## {in_markdown(heading)}", "\n".join(f"- **{label}:** {in_markdown(text)}" for label, text in rows)
    return "\n\n".join([*blocks, *map(in_markdown, _ending(found))]) + "\n"


def as_json(found: Reflection) -> dict[str, Any]:
    return {
        "schema": 1,
        "needs": found.needs,
        "proposals": [json_proposal(each) | {"quote": found.quotes.get(each.id) or None} for each in found.proposals],
        "held_back": [
            {name: value or None for name, value in each.signature._asdict().items()}
            | {"problem": each.feedback[0].message, "runs": runs_in(each.feedback), "checks": each.checks}
            for each in found.held_back
        ],
        "golden_set": found.golden and {"version": found.golden.version, "digest": found.golden.digest},
        "notes": found.notes,
    }


def json_proposal(proposal: Proposal) -> dict[str, Any]:
    times = {name: rfc3339(getattr(proposal, name)) for name in ("first_signal_at", "last_signal_at", "proposed_at")}
    rewording = {"model_written": proposal.model_written or None, "model": proposal.model or None}
    return msgspec.structs.asdict(proposal) | times | rewording | {"incident": proposal.incident or None}


def _opening(found: Reflection) -> Iterator[str]:
    yield from map(_verdict, found.needs)
    if found.golden is not None:
        yield f"Golden set: version {found.golden.version}, digest {found.golden.digest}."
    yield from found.notes
    if not found.proposals:
        yield "No feedback was admitted." if found.held_back else "The store holds no feedback against any run."


def _verdict(need: Need) -> str:
    verdict = "A change is called for" if need.called_for else "No change is called for"
    return f"{verdict} in {service_name(need.service, need.environment)}: {need.reason}."


def _sections(found: Reflection) -> Iterator[_Section]:
    for rank, proposal in enumerate(found.proposals, 1):
        yield f"{rank}. {proposal.problem}", list(_rows(proposal, found.quotes.get(proposal.id, "")))
    yield from map(_held_back, found.held_back[:_HELD_BACK_SHOWN])


def _rows(proposal: Proposal, quote: str) -> Iterator[tuple[str, str]]:
    evidence = proposal.evidence
    sources = ", ".join(f"{source} {runs:,}" for source, runs in evidence.sources.items())
    yield "proposal", f"{proposal.id}, for {proposal.agent} in {service_name(proposal.service, proposal.environment)}"
    if proposal.incident:
        yield "incident", proposal.incident
    since = local(proposal.first_signal_at, with_seconds=False)
    yield "evidence", f"{', '.join(evidence.codes)} in {evidence.runs:,} runs ({sources}); first seen {since}"
    if quote:
        yield "it said", plain(quote, _LONGEST_QUOTE)
    yield "traces", " ".join(evidence.trace_ids)
    yield "likely layer", proposal.layer
    yield "change", f"({proposal.change_kind}) {proposal.change}"
    yield "effect", proposal.expected_effect
    if proposal.model_written:
        yield "model-written", f"({proposal.model}) {proposal.model_written}"
    yield from map(_check, proposal.checks)


def _held_back(candidate: Candidate) -> _Section:
    place = service_name(*candidate.signature.place)
    return f"Held back in {place}: {candidate.feedback[0].message}", list(map(_check, candidate.checks))


def _check(check: AdmissionCheck) -> tuple[str, str]:
    return check.name, f"{'ok' if check.passed else 'FAILS'}: {check.reason}"


def _ending(found: Reflection) -> Iterator[str]:
    if (more := len(found.held_back) - _HELD_BACK_SHOWN) > 0:
        yield f"{more:,} more were held back. --format json lists them all."
    if any(each.lesson for each in found.proposals):
        yield _CLOSING
