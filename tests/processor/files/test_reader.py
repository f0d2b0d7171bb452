import gzip
import io
import json
import os
import tracemalloc
import zlib
from pathlib import Path

import pytest

from loopwatch_core.errors import UsageError
from loopwatch_processor.importers import read_inputs
from tests.processor.files.samples import lines, read_paths, request

TEXT = lines(request("a"), request("é")).replace("\\u00e9", "é")
SHARED = Path(__file__).parents[3] / "../shared"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_encodings(read, pack, encoding, mark):
    result = read(pack((mark + TEXT).replace("\n", "\r\n").encode(encoding)))
    assert (result.names, result.problems) == (["a", "é"], [])


def test_gzip_members_and_padding(read):
    data = TEXT.encode()
    result = read(gzip.compress(data[:50]) + gzip.compress(b"") + gzip.compress(data[50:]) + bytes(9))
    assert (result.names, result.problems) == (["a", "é"], [])


def test_a_cut_gzip_yields_what_it_has(read):
    packer = zlib.compressobj(wbits=31)
    result = read(packer.compress(TEXT.encode() * 3000) + packer.flush(zlib.Z_SYNC_FLUSH))
    assert len(result.names) == 6000
    assert ["gzip data is cut off" in problem.message for problem in result.problems] == [True]


def test_a_damaged_gzip_yields_what_came_before(read):
    result = read(gzip.compress(TEXT.encode()) + b"garbage")
    assert result.names == ["a", "é"]
    assert ["gzip data is damaged" in problem.message for problem in result.problems] == [True]


def test_standard_input_has_no_total(monkeypatch):
    data = gzip.compress(TEXT.encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    progress = []
    assert len(list(read_inputs(["-"], lambda *step: progress.append(step)))) == 2
    assert progress == [(len(data), None)]


def test_progress_rises_to_the_total(tmp_path):
    (tmp_path / "a").write_bytes(b"PK\x03\x04" + bytes(900_000))
    (tmp_path / "b").write_bytes(TEXT.encode() * 3000)
    total = sum(path.stat().st_size for path in tmp_path.iterdir())
    progress = []
    list(read_inputs([str(tmp_path)], lambda *step: progress.append(step)))
    assert len(progress) > 4
    assert progress == sorted(progress)
    assert progress[-1] == (total, total)


def test_folders_are_walked_in_order_without_hidden_files_or_cycles(tmp_path):
    for name in ("c", "b/z", "b/y", "a", ".hidden", ".git/x"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(lines(request(name)))
    (tmp_path / "b/loop").symlink_to(tmp_path)
    result = read_paths(tmp_path)
    assert (result.names, result.problems) == (["a", "b/y", "b/z", "c"], [])


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b'# Traces\n\nLike this:\n\n```\n{"node": "a", "status": "ok"}\n```\n', id="readme"),
        pytest.param(json.dumps({"name": "x", "batches": [1], "data": [{}]}, indent=1).encode(), id="manifest"),
        pytest.param(gzip.compress(b'{"kind": "trace", "trace_id": "ab"}\n' * 2000), id="labels"),
        pytest.param(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, id="image"),
        pytest.param(b"", id="empty"),
    ],
)
def test_another_kind_of_file_in_a_folder_is_one_skip(tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    result = read_paths(tmp_path)
    assert result.batches == []
    assert [(problem.skipped, problem.rejected, problem.line) for problem in result.problems] == [(True, 0, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [("a,b\n1,2\n", "reads OTLP JSON"), ("\n \n", "it is empty"), (b"\0\0\0\x09\x28\xb5\x2f\xfd", "zstd is not read")],
)
def test_a_named_file_in_no_known_format_says_why(read, content, message):
    (problem,) = read(content).problems
    assert problem.skipped
    assert message in problem.message


def test_an_empty_folder_says_so(tmp_path):
    assert [problem.message for problem in read_paths(tmp_path).problems] == ["the folder has no files"]


def test_a_dead_link_in_a_folder_costs_only_itself(tmp_path):
    (tmp_path / "a").symlink_to(tmp_path / "gone")
    (tmp_path / "b").write_bytes(TEXT.encode())
    result = read_paths(tmp_path)
    assert len(result.names) == 2
    assert ["cannot be read" in problem.message for problem in result.problems] == [True]


def test_a_missing_path_fails_before_anything_is_read(tmp_path):
    with pytest.raises(UsageError, match="missing: No such file"):
        read_inputs([str(tmp_path), str(tmp_path / "missing")])


def test_an_unreadable_path_fails_before_anything_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # file modes do not stop root
    with pytest.raises(UsageError, match="Permission denied"):
        read_inputs([str(tmp_path)])


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = tmp_path / "large"
    path.write_text('{"resourceSpans": [\n' + lines(request("x" * 20_000)) * 1000)
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_inputs([str(path)]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 1001
    assert peak < path.stat().st_size / 5


def test_real_captures_are_read_without_loss():
    if not (SHARED / "captures").exists():
        pytest.skip("../shared/captures is absent")
    result = read_paths(SHARED / "captures")
    assert result.spans
    assert {(Path(problem.path).name, problem.skipped) for problem in result.problems} == {
        ("README.md", True),
        ("manifest.json", True),
    }
