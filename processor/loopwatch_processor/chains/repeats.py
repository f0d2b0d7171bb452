"""A result stands in its record and in a dozen later prompts. Memory holds its text once, and so does a checkpoint."""

from msgspec.structs import replace

from loopwatch_core.prompts import ResultInPrompt
from loopwatch_processor.record import Record


def without_repeats(records: list[Record]) -> list[Record]:
    """Copies, in which an echo of a result that came before has no excerpt."""
    excerpts: dict[int, str] = {}
    lighter = []
    for record in records:
        if record.result is not None:
            excerpts.setdefault(record.result.digest, record.result.excerpt)
        if record.prompt is not None and record.prompt.echoes:
            echoes = [_emptied(echo, excerpts) for echo in record.prompt.echoes]
            record = replace(record, prompt=replace(record.prompt, echoes=echoes))
        lighter.append(record)
    return lighter


def _emptied(echo: ResultInPrompt, excerpts: dict[int, str]) -> ResultInPrompt:
    reading = echo.reading
    if excerpts.get(reading.digest) == reading.excerpt:
        return ResultInPrompt(echo.call_id, echo.name, replace(reading, excerpt=""), echo.fresh)
    excerpts.setdefault(reading.digest, reading.excerpt)
    return echo


def restore_repeats(records: list[Record]) -> None:
    excerpts: dict[int, str] = {}
    for record in records:
        if record.result is not None:
            excerpts.setdefault(record.result.digest, record.result.excerpt)
        for echo in record.prompt.echoes if record.prompt is not None else ():
            first = excerpts.setdefault(echo.reading.digest, echo.reading.excerpt)
            if not echo.reading.excerpt:
                echo.reading = replace(echo.reading, excerpt=first)
