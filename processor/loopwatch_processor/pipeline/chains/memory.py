"""The memory that open traces take: estimates of it, and one copy of a result that many prompts repeat.

The constants are measured on CPython 3.11. A result stands in its record and in a dozen later prompts. Memory holds its
text once if they were read soon enough after one another, and a checkpoint or a spill always does.
"""

from collections.abc import Iterator
from typing import Final

from msgspec.structs import replace

from loopwatch_core.model.prompts import ResultInPrompt
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.verdicts import OK
from loopwatch_processor.pipeline.record import Record

CHAIN: Final = 1000
SPAN_ID: Final = 90  # that a chain remembers, to know a duplicate
_RECORD: Final = 700 + SPAN_ID
_TRACKER: Final = 13_000  # with the last few steps, which it holds on to
_PART: Final = 160  # a small struct with a string or two
_OLDER_RESULT: Final = 24  # a prompt shares these with the one before
_SPILLED: Final = 350
_SPILLED_PART: Final = 40
_SAMPLED: Final = 13  # one record in so many. A prime, so that it does not keep step with a run's pattern
_NEIGHBOURS: Final = 8  # the records before one, with which it may share results


class MemoryEstimator:
    """Weighing every record would cost a tenth of the speed. Errors of single traces cancel out in the sum."""

    def __init__(self) -> None:
        self._next = 0

    def weigh(self, records: list[Record], count: int) -> int:
        """The last `count` of a chain's records."""
        weight, at = _RECORD * count, len(records) - count + self._next
        while at < len(records):
            weight += _SAMPLED * _content_of(records[at], records[max(0, at - _NEIGHBOURS) : at])
            at += _SAMPLED
        self._next = at - len(records)
        return weight


def of_what_is_left(weight: int, share: float, span_ids: int) -> int:
    """When all but a share of a chain's records have been released, and a tracker stands for them."""
    fixed = CHAIN + _TRACKER + SPAN_ID * span_ids
    return fixed + int(max(weight - fixed, 0) * share)


def of_a_spilled_chain(parts: int, packed_bytes: int, has_earlier: bool) -> int:
    return CHAIN + _SPILLED + _SPILLED_PART * parts + packed_bytes + _RECORD * has_earlier


def _summaries_in(record: Record) -> Iterator[ResultSummary]:
    if record.result is not None:
        yield record.result
    if record.prompt is not None:
        yield from (in_prompt.summary for in_prompt in record.prompt.results)


def _content_of(record: Record, before: list[Record]) -> int:
    weight = len(record.shown) + len(record.unread or record.said) + len(record.conversation) + len(record.name)
    texts = [record.reported.withheld]
    if own := {id(summary): summary for summary in _summaries_in(record)}:
        for neighbour in reversed(before):
            for summary in _summaries_in(neighbour):
                own.pop(id(summary), None)
            if neighbour.prompt is not None or not own:
                break
        for summary in own.values():
            weight += 2 * _PART
            texts += summary.excerpt, summary.content_verdict.evidence, summary.profile
    if record.arguments is not None:
        texts.append(record.arguments.excerpt)
    if record.raised is not None:
        texts.append(record.raised.message)
    if record.prompt is not None:
        weight += 2 * _PART + _OLDER_RESULT * len(record.prompt.results)
        texts.append(record.prompt.prose)
    if record.reply is not None:
        weight += 3 * _PART * len(record.reply.requests)
        texts += record.reply.answer, *(each.arguments.excerpt for each in record.reply.requests if each.arguments)
    weight += 2 * _PART * (len(record.stated_findings) + len(record.evaluation_events))
    return weight + sum(text.__sizeof__() for text in texts if text)


def without_repeats(records: list[Record], known: dict[int, None]) -> list[Record]:
    """Copies, in which a result whose digest is `known` has no excerpt. Those of these records become known."""
    lighter = []
    for record in records:
        if record.result is not None and record.result.excerpt:
            known[record.result.digest] = None
        if record.prompt is not None and record.prompt.results:
            results = [_emptied(in_prompt, known) for in_prompt in record.prompt.results]
            record = replace(record, prompt=replace(record.prompt, results=results))
        lighter.append(record)
    return lighter


def _emptied(in_prompt: ResultInPrompt, known: dict[int, None]) -> ResultInPrompt:
    summary = in_prompt.summary
    if summary.digest in known:
        return ResultInPrompt(in_prompt.call_id, in_prompt.name, replace(summary, excerpt=""), in_prompt.fresh)
    if summary.excerpt:
        known[summary.digest] = None
    return in_prompt


def restore_repeats(records: list[Record]) -> None:
    """For records that have just been decoded."""
    excerpts: dict[int, str] = {}
    for record in records:
        if record.verdict == OK:
            record.verdict = OK  # which the short cuts know by its identity
        if record.result is not None and record.result.excerpt:
            excerpts[record.result.digest] = record.result.excerpt
        for in_prompt in record.prompt.results if record.prompt is not None else ():
            summary = in_prompt.summary
            if summary.excerpt:
                excerpts[summary.digest] = summary.excerpt
            elif summary.digest in excerpts:
                in_prompt.summary = replace(summary, excerpt=excerpts[summary.digest])
