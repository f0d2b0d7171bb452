"""Whatever a tool takes or gives, the app gets it back, and no part of loopwatch fails or keeps it."""

import tracemalloc

import pytest

import loopwatch

DEPTH = 100_000


def nested(wrap, depth=DEPTH):
    value = None
    for _ in range(depth):
        value = wrap(value)
    return value


def cycle():
    value = []
    value.append(value)
    return value


VALUES = {
    "deep list": lambda: nested(lambda inner: [inner]),
    "deep dict": lambda: nested(lambda inner: {"error": inner}),
    "deep JSON": lambda: '{"error":' * DEPTH + "1" + "}" * DEPTH,
    "deep repr": lambda: "(" * DEPTH + ")" * DEPTH,
    "doubling": lambda: nested(lambda inner: [inner, inner], 200),
    "cycle": cycle,
    "long text": lambda: "a b " * 5_000_000,
    "wide list": lambda: [0] * 2_000_000,
}


@pytest.fixture(autouse=True)
def _everything_on(_isolated, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    monkeypatch.setenv("LOOPWATCH_MODE", "enforce")
    monkeypatch.setenv("LOOPWATCH_TOOLS", '{"echo": {"breaker_key": "value", "rewrite_silent": false}}')


@pytest.mark.parametrize("name", VALUES)
def test_as_argument_and_result(name, exported):
    @loopwatch.tool
    def echo(value):
        return value

    @loopwatch.guardrail
    def check(value):
        return value

    value = VALUES[name]()
    with loopwatch.agent("assistant"):
        is_same = check(echo(value)) is value
    assert is_same
    assert exported().one("execute_tool echo").raw.ByteSize() < 20_000


def test_the_chunks_of_a_download_are_not_kept(exported):
    @loopwatch.tool
    def download(chunks):
        for _ in range(chunks):
            yield "x" * 2**20

    list(download(1))
    tracemalloc.start()
    try:
        assert sum(map(len, download(64))) == 64 * 2**20
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()
