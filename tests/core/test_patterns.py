import subprocess
import sys

import pytest

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.outcome import read_text
from loopwatch_core.outcome.verdicts import judge
from loopwatch_core.text.patterns import searcher, timeouts


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        ("^", "", ""),
        (r"(\w)\1", "abba", "bb"),
        ("error.*timeout", "an error, a timeout, a timeout!", "error, a timeout, a timeout"),
        (r"(?i)(?<!no )\d+ ERRORS?\b", "no 1 error, 12 errors", "12 errors"),
        (r"(?m)^失败\w*$", "好\n失败了\n", "失败了"),
        ("^(?!.*ok)", "not fine", ""),
        ("^(?!.*ok)", "all ok", None),
        (r"(?is)\A(?=.*disk)(?=.*full)(?!.*was)\w+", "Full\nDISK", "Full"),
        (r"(?is)\A(?=.*disk)(?=.*full)(?!.*was)\w+", "The disk was full", None),
        ("(a*)*b", "aab", "aab"),
        ("a(?!.*ok)", "a ok a", "a"),
        (r"(\w+) \1", "it is is", "is is"),
    ],
)
def test_it_finds_what_re_finds(pattern, text, found):
    assert searcher(pattern)(text) == found


@pytest.mark.parametrize("field", ["failed_if", "ok_if"])
def test_a_search_that_takes_too_long_is_unverified_counted_and_logged_once(field, caplog):
    pattern = f"(a|aa)+$(?#{field})"
    rule, result = ToolRule(**{field: pattern}), read_text("Error: " + "a" * 300 + "?")
    assert [judge("tool", "find", result, None, rule).outcome for _ in range(2)] == ["unverified"] * 2
    assert (timeouts[pattern], caplog.text.count(pattern)) == (2, 1)


@pytest.mark.parametrize(
    "pattern", ["(", "a{99999999999999999999}", "(" * 5000, "(?V1)a"], ids=lambda value: value[:20]
)
def test_what_is_no_regular_expression_is_refused(pattern):
    with pytest.raises(ValueError, match="not a regular expression"):
        searcher(pattern)


def test_the_library_is_loaded_only_for_a_pattern():
    program = "import sys, loopwatch_core.outcome.verdicts; print('regex' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
