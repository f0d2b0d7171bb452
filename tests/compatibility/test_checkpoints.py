"""Every field of a release's checkpoint arrives in today's structs. `full_checkpoint.py` made the files."""

import shutil
from functools import reduce
from pathlib import Path

import msgspec
import pytest

from loopwatch_core.model.steps import Step
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.serve import checkpoint
from loopwatch_processor.serve.checkpoint_migrations import migrate

FILES = sorted((Path(__file__).parent / "checkpoints").iterdir())
RESPONSES = ("recovered", "repeated", "escalated", "continued", "answered", "admitted")
# Where a field is now, if its struct no longer has it.
MOVED = {
    "lane": "invocation",
    "caught": "cause.text",
    "lanes": "invocations",
    "delegator_lane": "delegator_invocation",
    "probe": "is_plain_code",
    "probed": "plain_code_agents",
    "sign": "content_verdict",
    "reading": "summary",
    "echoes": "results",
    "all_echoes": "has_all_results",
    "unechoed": "unshown",
    "watches": "trails",
    "twins": "merged.span_ids",
    "has_sibling_twin": "merged.has_sibling",
    "raised_inside": "merged.gave_exception",
    "stated_signal": "reported.signal",
    "breaker_probe": "breaker.lease",
    **{f"breaker_{name}": f"breaker.{name}" for name in ("trip", "level", "mode")},
    **{name: f"reported.{name}" for name in ("told_by", "withheld", "follow_up")},
    **{name: f"response.{name}" for name in RESPONSES},
}


def frames_of(path):
    with path.open("rb") as file:
        return [msgspec.msgpack.decode(checkpoint._read_frame(file)) for _ in range(2)]


def is_of_a_step(key):
    return MOVED.get(key, key).partition(".")[0] in Step.__struct_fields__


def assert_kept(old, new, where):
    if isinstance(old, dict):
        for key, value in old.items():
            if isinstance(new, dict):
                now = new[key]
            elif key == "gaps" and not hasattr(new, key):  # now steps, without their place, which no rule read
                now = {run: answers.gaps[0] for run, answers in new.answers.items()}
                value = {run: {k: v for k, v in gap.items() if is_of_a_step(k)} for run, gap in value.items()}
            else:
                now = reduce(getattr, (key if hasattr(new, key) else MOVED[key]).split("."), new)
            assert_kept(f"catching {value}" if key == "caught" else value, now, f"{where}.{key}")
    elif isinstance(old, list):
        items = msgspec.structs.astuple(new) if isinstance(new, msgspec.Struct) else new
        for was, now in zip(old, items, strict=True):
            assert_kept(was, now, where)
    else:
        assert new == old, where


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_no_field_is_lost(path, tmp_path):
    head, chain = frames_of(path)
    loaded = checkpoint.load(Path(shutil.copy(path, tmp_path)))
    del head["format"], head["chains"]
    assert_kept(head, loaded, "checkpoint")
    assert_kept(chain, loaded.chains[0], "chain")


@pytest.mark.parametrize("escalated", [True, False])
def test_a_signal_that_waits_after_a_handoff_still_knows_of_it(escalated):
    _, chain = frames_of(Path(__file__).parent / "checkpoints" / "0.1.0")
    chain["tracker"]["watches"][0].update(delivery=None, escalated=escalated)
    migrate(chain, Chain, 1)
    (trail,) = msgspec.convert(chain, Chain).tracker.trails
    assert (trail.handed_off, trail.response.escalated) == (escalated, escalated)
