"""What `serve` keeps on disk, after any damage: the journal and the checkpoint."""

from contextlib import closing

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import Horizons
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from loopwatch_processor.report.as_json import json_report
from loopwatch_processor.serve import checkpoint as checkpoints
from loopwatch_processor.transport.journal import Journal
from loopwatch_processor.transport.receive.intake import validate
from tests.fuzz.otlp import DIALECTS, mutated_spans
from tests.fuzz.target import scratch_folder, structured
from tests.support import spans


def _payloads(opened):
    reader = opened.reader(0)
    return [entry.batch.payload for entry in iter(lambda: reader.next(0), None)]


@structured()
def journal(choices):
    """Damage to one file costs nothing that is in the others, invents nothing, and leaves the journal usable."""
    written = [b"record %d " % number + choices.bytes() for number in range(6)]
    with scratch_folder() as folder:
        with closing(Journal(folder, segment_bytes=150)) as opened:
            opened.cursor("judge")
            for payload in written:
                opened.append(Batch(BatchKind.TRACES, payload))
        victim = choices.pick(sorted(path for path in folder.iterdir() if path.stat().st_size))
        content = victim.read_bytes()
        victim.write_bytes(choices.damaged(content))
        try:
            opened = Journal(folder, segment_bytes=150)
        except UsageError:  # the damage made it a later version's file
            assert victim.read_bytes()[:16] != content[:16]
            return
        with closing(opened):
            assert opened.cursor("judge") <= opened.end
            opened.append(Batch(BatchKind.TRACES, b"afterwards"))
            *read, last = _payloads(opened)
    assert last == b"afterwards"
    assert read == [payload for payload in written if payload in read]
    assert all(payload in read or payload in content for payload in written)


def _pipeline():
    return Pipeline(Rules(), Horizons(settle=1, run_timeout=600), [Tally()])


def _finish(pipeline, rest):
    pipeline.sinks = [tally := Tally()]
    pipeline.add(rest, 1000)
    pipeline.assembler.finish()
    assert (pipeline.assembler.errors, pipeline.unreadable_spans) == (0, 0)
    return json_report(tally)


@structured(*DIALECTS)
def checkpoint(choices):
    """Any open trace can be saved and goes on as if it had not been. A damaged file is set aside, never believed."""
    pause, cut, is_damaged = choices.pick((0, 2, 30)), choices.below(5), choices.below(4) == 1
    sent = mutated_spans(choices)
    sent = sent[1:] + sent[:1]
    first, rest = (validate(spans.batch(part)).batch for part in (sent[: cut + 1], sent[cut + 1 :]))
    running, resumed = _pipeline(), _pipeline()
    running.add(first, 1000 - pause)
    running.assembler.tick(1000)
    with scratch_folder() as folder:
        path = folder / "checkpoint"
        checkpoints.Checkpoint.of(running, 1000, 0, replay_opened_after=2000).save(path)
        if is_damaged:
            path.write_bytes(choices.damaged(path.read_bytes()))
        loaded = checkpoints.load(path)
        if loaded is None:
            assert is_damaged
            assert not path.exists()
            return
    loaded.restore(resumed)
    assert _finish(resumed, rest) == _finish(running, rest)
