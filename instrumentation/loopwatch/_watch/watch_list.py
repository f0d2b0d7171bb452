"""Reads LOOPWATCH_WATCH, or `watch` in the config. It runs at start-up, and so imports little."""

import os

_VARIABLE = "LOOPWATCH_WATCH"
KINDS = (
    "agent",
    "tool",
    "retrieval",
    "memory_read",
    "memory_write",
    "guardrail",
    "handoff",
    "decision",
    "reflection",
    "evaluation",
)


def read() -> dict[str, str]:
    """Each `module:qualname`, and its kind. Neither has been checked."""
    if listed := os.environ.get(_VARIABLE, "").strip():
        entries = (entry.partition("=") for entry in listed.split(","))
        return {target.strip(): kind.strip() for target, _, kind in entries if target.strip()}
    path = os.environ.get("LOOPWATCH_CONFIG", "").strip() or "loopwatch.yaml"
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (pathlib is slow to import)
        return {}
    with open(path, "rb") as file:  # noqa: PTH123
        content = file.read()
    if b"watch" not in content.replace(b"loopwatch", b""):
        return {}
    from loopwatch_core.config import resolve

    return resolve({}, {}, (path, content), lambda _: None).watch  # the first step complains of a bad setting


def problem_of(target: str, kind: str) -> str | None:
    module, _, qualname = target.partition(":")
    if not kind or not all(
        part.isidentifier() for part in (*module.replace("-", "_").split("."), *qualname.split("."))
    ):
        return "expected MODULE:FUNCTION=KIND, such as app.filters:check=guardrail"
    return None if kind in KINDS else f"{kind!r} is no kind of step; use one of {', '.join(KINDS)}"
