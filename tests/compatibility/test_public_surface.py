"""What is public stays, and nothing becomes public by accident."""

import pytest

from tests.compatibility import declared, replies, surface


def assert_is_as_recorded(sections):
    recorded = {name: lines for name, lines in surface.recorded().items() if name in sections}
    if gone := surface.lacking(recorded, sections):
        pytest.fail("\n  ".join(["This breaks users, who may rely on what was removed or changed:", *gone]), False)
    if new := surface.lacking(sections, recorded):
        advice = f"These would be public for good. If that is meant, record them with `{surface.COMMAND}`:"
        pytest.fail("\n  ".join([advice, *new]), False)


def test_what_the_code_declares_is_as_recorded():
    assert_is_as_recorded(declared.sections())


@pytest.mark.slow
def test_what_the_commands_and_the_api_give_is_as_recorded(tmp_path):
    assert_is_as_recorded(replies.sections(tmp_path))


@pytest.fixture
def two_flags_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(surface, "RECORD", tmp_path / "surface.txt")
    surface.record({"commands": {"--one", "--two"}})


@pytest.mark.usefixtures("two_flags_recorded")
def test_an_addition_fails_until_it_is_recorded():
    more = {"commands": {"--one", "--two", "--three"}}
    with pytest.raises(pytest.fail.Exception, match=r"(?s)record them.*--three"):
        assert_is_as_recorded(more)
    assert surface.record(more) == 0
    assert_is_as_recorded(more)


@pytest.mark.usefixtures("two_flags_recorded")
def test_a_removal_fails_and_is_recorded_only_on_purpose():
    renamed = {"commands": {"--one", "--2"}}
    assert surface.record(renamed) == 1
    with pytest.raises(pytest.fail.Exception, match=r"(?s)breaks users.*--two"):
        assert_is_as_recorded(renamed)
    assert surface.record(renamed, may_break_users=True) == 0
    assert surface.recorded() == renamed
