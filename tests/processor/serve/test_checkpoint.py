"""The file that carries open runs over a restart."""

import pytest
from msgspec.structs import replace

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.pipeline.chains.assembler import Horizons
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve import checkpoint
from tests.support.spans import ERROR, batch, run

RESULTS = [f"Parcel {number} was scanned. " * 40 for number in range(20)]


@pytest.fixture
def saved():
    pipeline = Pipeline(Rules(), Horizons(15, 600), [])
    for tool_spans in (True, False):
        pipeline.add(batch(run(*RESULTS, ERROR, "", tool_spans=tool_spans)[:-1]), 0)
    return checkpoint.Checkpoint.of(pipeline, 60, 0, 30)


def test_it_gives_back_every_record_and_holds_a_result_once_however_many_prompts_repeat_it(saved, tmp_path):
    saved.save(tmp_path / "saved")
    assert checkpoint.load(tmp_path / "saved") == saved
    assert (tmp_path / "saved").read_bytes().count(RESULTS[3].encode()) == len(saved.chains) == 2


@pytest.mark.parametrize(
    ("damage", "whole_chains"),
    [(lambda whole: whole[:-1], 1), (lambda whole: whole.replace(b"scanned", b"skipped"), 0)],
)
def test_a_damaged_one_gives_way_to_its_spare_or_else_keeps_what_is_whole(saved, tmp_path, damage, whole_chains):
    path, errors = tmp_path / "chains.checkpoint", []
    saved.replay_from = 100
    saved.save(path)
    path.write_bytes(damage(path.read_bytes()))
    assert checkpoint.load(path, on_damage=lambda: errors.append(1)) == saved
    path.write_bytes(damage(path.read_bytes()))
    rest = checkpoint.load(path, on_damage=lambda: errors.append(1))
    assert (rest.chains, rest.replay_from, len(errors)) == (saved.chains[:whole_chains], 0, 2)


def test_one_of_which_nothing_can_be_read_is_kept_aside(saved, tmp_path, caplog):
    path = tmp_path / "chains.checkpoint"
    saved.save(path)
    for each in (path, checkpoint.spare_of(path)):
        each.write_bytes(each.read_bytes()[:20])
    assert checkpoint.load(path) is None
    assert [file.name for file in tmp_path.iterdir()] == ["chains.damaged"]
    assert "is damaged" in caplog.text


def test_one_from_a_later_release_is_refused_and_left_alone(saved, tmp_path):
    replace(saved, format=checkpoint.FORMAT + 1).save(tmp_path / "saved")
    with pytest.raises(UsageError, match="newer loopwatch"):
        checkpoint.load(tmp_path / "saved")
    assert (tmp_path / "saved").exists()


def test_a_signal_that_is_being_followed_keeps_its_whole_record(tmp_path):
    pipeline = Pipeline(Rules(), Horizons(15, 600), [])
    pipeline.add(batch(run(ERROR, {"result": "Open until six.", "name": "get_hours"})[:-1]), 0)
    saved = checkpoint.Checkpoint.of(pipeline, 60, 0, 30)
    chain = saved.chains[0]
    chain.release(0, Rules())
    assert chain.tracker.trails
    saved.save(tmp_path / "saved")
    assert checkpoint.load(tmp_path / "saved").chains[0].tracker.trails == chain.tracker.trails
