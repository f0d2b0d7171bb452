import pytest

from loopwatch_core.text.patterns import searcher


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
    ],
)
def test_it_finds_what_re_finds(pattern, text, found):
    assert searcher(pattern)(text) == found


@pytest.mark.parametrize("pattern", ["(a+)+$", r"(\w+\s*)+!", "(a|a)+$", "(a{1,20}){1,20}$", ".*.*.*.*.*.*a!"])
def test_patterns_that_re_would_never_finish(pattern):
    assert searcher(pattern)("!\n" + "a" * 300 + "?") is None


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(", "not a regular expression"),
        ("a{99999999999999999999}", "not a regular expression"),
        ("(" * 5000, "not a regular expression"),
        ("(?m)^(?!.*ok)", "a lookaround that holds a repeat"),
        ("a(?!.*ok)", "a lookaround that holds a repeat"),
        (r"(\w+) \1", "a backreference"),
        ("(a{1,500}){500}", "long counted repeats"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        searcher(pattern)
