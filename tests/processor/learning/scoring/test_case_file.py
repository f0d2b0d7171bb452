import json
import re
from pathlib import Path

import pytest

from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.scoring.case_file import read_cases
from loopwatch_processor.learning.scoring.cases import Case, ExpectedCall

CASE = {"case": "1.10", "golden": True, "calls": [{"tool": "find", "arguments": {"city": "Tromsø"}}, "pay"]}
YAML = (
    "version: 1\ncases:\n- case: 1.10\n  Golden: yes\n  calls:\n  - {tool: find, arguments: {city: Tromsø}}\n  - pay\n"
)


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "cases").write_bytes(text.encode(encoding))
    return read_cases(str(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        YAML,
        YAML.replace("\n", "\r\n"),
        '{"version": 1}\n\n' + json.dumps(CASE) + "\n",
        json.dumps([CASE]),
        json.dumps([{"version": 1}, CASE]),
        json.dumps({"version": 1, "cases": [CASE]}, indent="\t"),
    ],
)
def test_every_form_reads_alike(tmp_path, text, encoding):
    calls = ExpectedCall("find", {"city": "Tromsø"}), ExpectedCall("pay")
    assert read(tmp_path, text, encoding) == [Case("1.10", calls, golden=True)]


def test_yaml_changes_no_value(tmp_path):
    [case] = read(tmp_path, "case: 007\ncalls:\n  tool: t\n  arguments: {a: NO, b: 12:30, c: 2026-03-01, d: 2, e: 1.5}")
    assert (case.name, *case.calls[0].arguments.values()) == ("007", "NO", "12:30", "2026-03-01", 2, 1.5)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "has no cases"),
        ("version: 2\ncases: []", "has version 2"),
        ("- case: a\n- case: b\n  cals: [t]", "line 2: `cals` is unknown; did you mean `calls`"),
        ("- case: a\n- case: a", "line 2: there is already"),
        ("- case: a\n  case: b", "line 2 is not valid YAML: `case` is given twice"),
        ("- calls: [t]", "`case` is missing"),
        ("- case: a\n  calls:", "`calls` is empty"),
        ("- case: a\n  calls: [{tool: t, arguments: [x]}]", "call 1: `arguments`: expected names with values"),
        ("- case: a\n  calls: [{tool: t, arguments: {x:1}}]", "needs a space"),
        ("- case: a\n  timeout: soon", "`timeout`"),
        ("- case: a\n  golden: maybe", "true or false"),
        ("- case: a\n  trace_id: xyz", "hexadecimal"),
        ("- case: [a", "not valid YAML"),
        ('{"case": "a"}\n{"case": }', "line 2, column 10"),
        ('{"case": "a"}\n\n{"case": "b", "x": 1}', "line 3: `x` is unknown"),
        ("cases:\n\t- case: a", "not tabs"),
        ('{"case": NaN}', "NaN is not a value"),
        ("case,score\na,1", "expected fields"),
    ],
)
def test_a_fault_is_named(tmp_path, text, says):
    with pytest.raises(UsageError, match=re.escape(says)):
        read(tmp_path, text)


def test_the_example_in_the_docs(tmp_path):
    page = (Path(__file__).parents[4] / "docs/evaluate.md").read_text(encoding="utf-8")
    assert len(read(tmp_path, re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])) == 2
