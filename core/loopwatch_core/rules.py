"""What users can tell the rules about their own tools."""

import re
from typing import Literal

from msgspec import Struct


class ToolRule(Struct, frozen=True, kw_only=True):
    none_is: Literal["failed", "empty", "ok"] | None = None
    failed_if: str | None = None
    ok_if: str | None = None
    min_score: float | None = None
    fallback: str | None = None
    polling: bool = False
    require_confirmation: bool | None = None

    def __post_init__(self) -> None:
        for pattern in filter(None, (self.failed_if, self.ok_if)):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error


class Rules(Struct, frozen=True, kw_only=True):
    tools: dict[str, ToolRule] = {}
    routes: dict[str, str] = {}
    default: ToolRule = ToolRule()

    def for_tool(self, name: str) -> ToolRule:
        return self.tools.get(name, self.default)

    def route(self, step_name: str, agent: str) -> str | None:
        """Who has to hear of this step, if not its caller. A route for the step beats one for its agent."""
        return (self.routes.get(step_name) or self.routes.get(agent)) if self.routes else None
