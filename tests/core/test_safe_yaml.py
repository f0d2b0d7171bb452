import pytest
import yaml

from loopwatch_core.config.safe_yaml import BoundedLoader


def doubling(form):
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {form.replace('A', f'*a{n}')}\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (doubling("[A, A]"), "aliases stand for too much"),
        (doubling("{<<: [A, A]}"), "aliases stand for too much"),
        (doubling("[[[[A]]]]"), "nested too deeply"),
        ("[" * 100_000, "nested too deeply"),
        ("&a [*a]", "inside what it stands for"),
        ("0x" + "f" * 5000, "too many digits"),
        ("1" + ":1" * 5000, "too many digits"),
        ("2025-13-45", "not a valid timestamp"),
        ("!!bool perhaps", "not a valid bool"),
        ("!!timestamp noon", "not a valid timestamp"),
        (r'"\ud800"', "not a valid text"),
        (r'"\UFFFFFFFF"', "stands for no character"),
    ],
    ids=lambda value: value[-30:],
)
def test_refusals_name_the_cause_and_the_line(text, cause):
    with pytest.raises(yaml.MarkedYAMLError, match=cause) as refusal:
        yaml.load(text, BoundedLoader)
    assert refusal.value.problem_mark is not None


def test_everyday_aliases_and_escapes_are_read():
    text = 'a: &shared {none_is: ok}\nb: {<<: *shared, next_step: "\\ud83d\\ude00"}'
    assert yaml.load(text, BoundedLoader)["b"] == {"none_is": "ok", "next_step": "😀"}
