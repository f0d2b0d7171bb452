"""The settings, and the other files that users write. Each is read, or refused with a UsageError."""

import json
import math

import msgspec
import yaml

from loopwatch_core import config as settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.admission import golden
from loopwatch_processor.learning.results.model import read_results
from loopwatch_processor.learning.scoring import cases
from loopwatch_processor.learning.scoring.case_file import read_cases
from tests.fuzz.target import file_with, raw, structured

_YAML = "yaml.constructor"
_SETTINGS = {
    "settle": "15s",
    "mode": "enforce",
    "max_feedback_share": "80%",
    "max_turns": 20,
    "routes": {"search": "planner"},
    "watch": ["shop.tools:find=tool"],
    "tools": {"find": {"none_is": "ok", "failed_if": "^no+", "after": ["login"], "min_score": 0.5}},
}
_CALL = {"tool": "find", "arguments": {"order": "A17", "sizes": [1, 2.5]}}
_CASES = {"version": 1, "cases": [{"case": "refund", "timeout": "5s", "calls": [_CALL], "answer_contains": ["12"]}]}
_ROWS = [{"case": "refund", "score": 0.5, "run": 1, "tokens": 12, "golden": True, "trace_id": "ab" * 16}]
_ALIASES = b"a: &a [!!int 1, 2025-01-01, !!binary YQ==]\nb: &b {<<: {c: *a}}\ntools: {find: *b}\n"


def _written(document):
    return [yaml.safe_dump(document).encode(), json.dumps(document).encode(), json.dumps(document).encode("utf-16")]


def _read_or_refused(read, content):
    with file_with(content) as path:
        try:
            return read(path)
        except UsageError as error:
            message = str(error)
    assert path in message
    assert len(message) < 4000 + 10 * len(content)
    return None


def _check_settings(environment, config):
    complaints = []
    resolved = settings.resolve({}, environment, config, complaints.append)  # as in an agent, where nothing may raise
    assert all(complaints)
    for name, value in msgspec.structs.asdict(resolved).items():
        assert not isinstance(value, float) or math.isfinite(value), name
    assert resolved.rules.for_tool("find") is not None
    try:
        strict = settings.resolve({}, environment, config, settings.refuse)
    except UsageError:
        assert complaints
    else:
        assert (repr(strict), complaints) == (repr(resolved), [])


@raw(settings.__name__, _YAML, seeds=lambda: [*_written(_SETTINGS), _ALIASES])
def config_file(data):
    _check_settings({}, ("loopwatch.yaml", data))


@structured(settings.__name__, "loopwatch_core.config.tool_rules")
def setting(choices):
    name = choices.pick(choices.pick((tuple(_SETTINGS), settings.Settings.__struct_fields__)))
    value = choices.mutated(_SETTINGS.get(name, choices.pick(("1", "9" * 400, "1e999", "2GB", "a=b"))))
    _check_settings({settings.PREFIX + name.upper(): value if isinstance(value, str) else json.dumps(value)}, None)
    _check_settings({}, ("loopwatch.yaml", json.dumps({name: value}).encode()))


def _check_cases(content):
    for case in _read_or_refused(read_cases, content) or ():
        calls = [
            cases.ObservedCall(call.tool, dict.fromkeys(call.required, 1) | call.arguments) for call in case.calls or ()
        ]
        scores = cases.score(case, cases.Conduct(calls, answer=" ".join(case.answer_contains)))
        assert scores.state == "success", "an agent that does just what a case asks passes it"


def _check_results(content):
    for result in _read_or_refused(read_results, content) or ():
        assert result.case
        assert all(math.isfinite(number or 0) for number in (result.score, result.tokens, result.turns, result.ignored))
        msgspec.json.encode(result)


@raw("loopwatch_processor.learning.scoring", _YAML, seeds=lambda: [*_written(_CASES), _ALIASES])
def case_file(data):
    _check_cases(data)


def _result_seeds():
    sheets = b'case,score,run\nrefund,0.5,1\n"a,b",pass,2\n', b"sep=;\r\nCase;Score;Tokens\r\ncaf\xe9;50%;1.200\r\n"
    return [*_written(_ROWS)[1:], *sheets]


@raw("loopwatch_processor.learning.results", seeds=_result_seeds)
def gate_results(data):
    _check_results(data)


_GOLDEN = {"version": "1.10", "examples": [{"id": "a", "text": "late parcel", "verdict": "good"}]}


@raw(golden.__name__, _YAML, seeds=lambda: [*_written(_GOLDEN), _ALIASES])
def golden_set(data):
    if loaded := _read_or_refused(golden.load_golden_set, data):
        assert loaded.version
        assert loaded.examples


@structured("loopwatch_processor.learning.scoring.case_file", "loopwatch_processor.learning.results.model")
def user_document(choices):
    check, document = choices.pick(((_check_cases, _CASES), (_check_results, _ROWS)))
    for _ in range(1 + choices.below(3)):
        document = choices.mutated(document)
    check(json.dumps(document).encode())
