"""Every target on a few seeded inputs. `make fuzz` goes much further."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from loopwatch_core.text import literals
from loopwatch_processor.importers import records
from loopwatch_processor.otlp.json import fields
from loopwatch_processor.pipeline.dialects import spans as span_reader
from tests.fuzz.targets import TARGETS

_EXAMPLES = {"journal": 20, "checkpoint": 40, "result_object": 60}


def _edited(seed, edits):
    for place, removed, inserted in edits:
        at = place % (len(seed) + 1)
        seed = seed[:at] + inserted + seed[at + (len(inserted) if removed is None else removed) :]
    return seed


def _inputs(target):
    if target.seeds is None:
        return st.binary(min_size=160, max_size=160)
    inserted = st.sampled_from(target.words()).map(str.encode) | st.binary(max_size=2)
    edits = st.lists(st.tuples(st.integers(0, 2**16), st.sampled_from((None, 0, 1, 8)), inserted), max_size=3)
    return st.builds(_edited, st.sampled_from(target.seeds()), edits)


def _drive(name, examples, **options):
    @settings(
        max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), **options
    )
    @given(_inputs(TARGETS[name]))
    def holds(data):
        TARGETS[name].check(data)

    holds()


@pytest.mark.parametrize("name", TARGETS)
def test_target(name):
    _drive(name, _EXAMPLES.get(name, 100))


@pytest.mark.parametrize(
    ("name", "owner", "part", "bug"),
    [
        ("literal", literals, "_unescape", lambda text: text),
        ("dialects", span_reader, "read_call", None),  # the pipeline swallows this, and only counts it
        ("json_request", fields, "_UINT64_MASK", 2**3 - 1),
        ("trace_document", records.Strays, "_judge", lambda *_: ()),
    ],
)
def test_a_planted_bug_is_found(name, owner, part, bug, monkeypatch):
    monkeypatch.setattr(owner, part, bug)
    with pytest.raises(AssertionError):
        _drive(name, 3000, phases=[Phase.generate], report_multiple_bugs=False)
