import pytest

from loopwatch_core import config
from loopwatch_core.errors import UsageError
from loopwatch_core.text import names
from loopwatch_core.text.masking import mask_excerpt, mask_private
from tests.core.masking_samples import HARMLESS, PRIVATE


@pytest.mark.parametrize(("text", "secret"), PRIVATE)
def test_secrets_and_personal_data_are_masked(text, secret):
    assert secret in text
    assert secret not in mask_private(text)


@pytest.mark.parametrize("text", HARMLESS)
def test_look_alikes_stay(text):
    assert mask_private(text) == text


@pytest.mark.parametrize("secret", ["postgres://app:hunter22@db", "maria.garcia@example.com", "4111 1111 1111 1111"])
def test_a_secret_that_the_excerpt_cut_in_two_is_gone(secret):
    for kept in range(4, len(secret)):
        excerpt = f"Error: no luck with {secret[:kept]}"
        assert mask_excerpt(excerpt, len(excerpt)) == "Error: no luck with …"


@pytest.mark.parametrize(
    ("environment", "file"),
    [({"LOOPWATCH_MASK": "MRN-\\d{3,6}\r\nHIV\n"}, None), ({}, ("a.yaml", b"mask:\n  - 'MRN-\\d{3,6}'\n  - HIV\n"))],
)
def test_a_users_patterns_may_hold_commas(environment, file):
    patterns = config.resolve({}, environment, file, config.refuse).rules.mask
    assert mask_private("MRN-4411 is HIV positive", patterns) == "*** is *** positive"


@pytest.mark.parametrize("written", [b"mask: ['(']", b"mask: [[a-z]]"])
def test_a_bad_pattern_is_refused(written):
    with pytest.raises(UsageError, match="regular expression"):
        config.resolve({}, {}, ("a.yaml", written), config.refuse)


@pytest.mark.parametrize(
    ("error", "is_unknown"),
    [
        ("Error: get_x is not a valid tool, try one of [a, b].", True),
        ("Unknown tool name: 'get_x'. Available tools: 'a'", True),
        ("Tool get_x not found. Please select a tool that is available.", True),
        ('Error: Requested function "get_x" not found.', True),
        ("Action 'get_x' don't exist, these are the only available Actions", True),
        ("Error executing tool get_x: order not found", False),
        ("Tool get_x is not available right now", False),
        ("Unknown tool: hammer", False),
    ],
)
def test_an_error_tells_of_an_unknown_tool_only_if_it_names_it_so(error, is_unknown):
    assert names.says_no_such_tool(error, "get_x") is is_unknown


@pytest.mark.parametrize(
    "name", ["get_order", "Search the web (news)", "mcp__github__list_prs", "db.query", "查询天气"]
)
def test_an_ordinary_tool_keeps_its_name(name):
    assert names.tool_name(name) == name
