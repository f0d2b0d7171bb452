"""The memory that open traces take: estimates of it, and one copy of a result that many prompts repeat.

The constants are measured on CPython 3.11. A result stands in its record and in a dozen later prompts, but memory holds
its text once, and so does a checkpoint.
"""

from typing import Final

from msgspec.structs import replace

from loopwatch_core.model.prompts import ResultInPrompt
from loopwatch_processor.pipeline.record import Record

CHAIN: Final = 1000
SPAN_ID: Final = 90  # that a chain remembers, to know a duplicate
_RECORD: Final = 700 + SPAN_ID
_TRACKER: Final = 13_000  # with the last few steps, which it holds on to
_PART: Final = 160  # a small struct with a string or two
_SAMPLED: Final = 13  # one record in so many. A prime, so that it does not keep step with a run's pattern


class MemoryEstimator:
    """Weighing every record would cost a tenth of the speed. Errors of single traces cancel out in the sum."""

    def __init__(self) -> None:
        self._next = 0

    def weigh(self, records: list[Record]) -> int:
        weight, at = _RECORD * len(records), self._next
        while at < len(records):
            weight += _SAMPLED * _content_of(records[at])
            at += _SAMPLED
        self._next = at - len(records)
        return weight


def of_what_is_left(weight: int, share: float, span_ids: int) -> int:
    """When all but a share of a chain's records have been released, and a tracker stands for them."""
    fixed = CHAIN + _TRACKER + SPAN_ID * span_ids
    return fixed + int(max(weight - fixed, 0) * share)


def _content_of(record: Record) -> int:
    weight = len(record.shown) + len(record.unread or record.said) + len(record.conversation) + len(record.name)
    texts = [record.reported.withheld]
    if record.result is not None:
        texts += record.result.excerpt, record.result.content_verdict.evidence
    if record.arguments is not None:
        texts.append(record.arguments.excerpt)
    if record.raised is not None:
        texts.append(record.raised.message)
    if record.prompt is not None:
        results = record.prompt.results
        weight += _PART * (1 + len(results))
        # A result is read once, however many spans hold it. This counts it where its own span may not exist.
        texts += record.prompt.prose, *(in_prompt.summary.excerpt[::2] for in_prompt in results if in_prompt.fresh)
    if record.reply is not None:
        weight += 3 * _PART * len(record.reply.requests)
        texts.append(record.reply.answer)
    weight += 2 * _PART * (len(record.stated_findings) + len(record.evaluation_events))
    return weight + sum(text.__sizeof__() for text in texts if text)


def without_repeats(records: list[Record]) -> list[Record]:
    """Copies, in which a result that came before has no excerpt."""
    excerpts: dict[int, str] = {}
    lighter = []
    for record in records:
        if record.result is not None:
            excerpts.setdefault(record.result.digest, record.result.excerpt)
        if record.prompt is not None and record.prompt.results:
            results = [_emptied(in_prompt, excerpts) for in_prompt in record.prompt.results]
            record = replace(record, prompt=replace(record.prompt, results=results))
        lighter.append(record)
    return lighter


def _emptied(in_prompt: ResultInPrompt, excerpts: dict[int, str]) -> ResultInPrompt:
    summary = in_prompt.summary
    if excerpts.get(summary.digest) == summary.excerpt:
        return ResultInPrompt(in_prompt.call_id, in_prompt.name, replace(summary, excerpt=""), in_prompt.fresh)
    excerpts.setdefault(summary.digest, summary.excerpt)
    return in_prompt


def restore_repeats(records: list[Record]) -> None:
    excerpts: dict[int, str] = {}
    for record in records:
        if record.result is not None:
            excerpts.setdefault(record.result.digest, record.result.excerpt)
        for in_prompt in record.prompt.results if record.prompt is not None else ():
            first = excerpts.setdefault(in_prompt.summary.digest, in_prompt.summary.excerpt)
            if not in_prompt.summary.excerpt:
                in_prompt.summary = replace(in_prompt.summary, excerpt=first)
