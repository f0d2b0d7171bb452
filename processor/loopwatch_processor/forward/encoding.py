"""Verdicts and findings as OTLP attributes and events."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from loopwatch_core import attributes as ours
from loopwatch_core.steps import Finding
from loopwatch_core.verdicts import Verdict

Fields = Mapping[str, str | bool | None]


def key_values(fields: Fields) -> list[KeyValue]:
    """Leaves out what is None."""
    return [_key_value(key, value) for key, value in fields.items() if value is not None]


@lru_cache(maxsize=1024)
def _key_value(key: str, value: str | bool) -> KeyValue:
    """Shared, which is safe as a message copies what it is given."""
    encoded = AnyValue(bool_value=value) if isinstance(value, bool) else AnyValue(string_value=value)
    return KeyValue(key=key, value=encoded)


def verdict_fields(verdict: Verdict) -> dict[str, str | bool | None]:
    return {
        ours.OUTCOME: verdict.outcome,
        ours.REASON: verdict.reason,
        ours.SILENT: verdict.silent if verdict.outcome == "failed" else None,
        ours.ERROR_CODE: verdict.code,
    }


def finding_events(findings: Iterable[Finding]) -> list[Span.Event]:
    return [
        Span.Event(
            name=ours.FINDING_EVENT,
            time_unix_nano=finding.step.end,
            attributes=key_values({ours.FINDING_CODE: finding.code, ours.FINDING_MESSAGE: finding.message}),
        )
        for finding in findings
    ]
