"""Where a memory comes from, and how far it may reach (FDB-015)."""

import re
from collections.abc import Sequence
from typing import Final, get_args

from loopwatch_core.config.tool_rules import MemoryScope, Rules, ToolRule
from loopwatch_core.model.steps import Finding, Step

SCOPES: Final[tuple[str, ...]] = get_args(MemoryScope)  # from narrow to wide
_SHARED: Final = ("project", "global")
_SOURCE: Final = re.compile(
    r'"(?=\w*":(?!null|""|\[\]|\{\}))(?:(?:\w*_)?(?:source|provenance)|\w*(?:Source|Provenance))s?[_A-Z"]'
)
_SCOPE: Final = re.compile(rf'"scope":"({"|".join(SCOPES)})"', re.IGNORECASE | re.ASCII)


def may_fire(steps: Sequence[Step], rules: Rules) -> bool:
    """A write is checked only if it declares a scope, or if a rule names its store."""
    return bool(rules.checked_tools) or any(step.memory_scope for step in steps)


def check_write(write: Step, rule: ToolRule) -> Finding | None:
    """A write that declares no scope, to a store with no rule, is never at fault."""
    scope, broken = write.memory_scope, []
    if write.verdict.outcome in ("failed", "blocked", "paused"):
        return None
    if rule.max_scope and not scope and write.arguments is not None:
        scope = named[1].lower() if (named := _SCOPE.search(write.arguments.excerpt)) else ""
    if (scope in _SHARED if rule.require_source is None else rule.require_source) and _lacks_source(write):
        broken.append("without a source")
    widest = rule.max_scope or "project"
    if scope in SCOPES and SCOPES.index(scope) > SCOPES.index(widest):
        broken.append(f"into the {scope} scope, where {widest} is the widest allowed")
    return Finding("FDB-015", write, f"{write.name} wrote a memory {', and '.join(broken)}") if broken else None


def _lacks_source(write: Step) -> bool:
    arguments = write.arguments
    if write.memory_source or arguments is None:
        return not write.memory_source
    if _SOURCE.search(arguments.excerpt) or "source" in (arguments.given() or ()):
        return False
    return arguments.is_whole or bool(write.memory_scope)  # else it may stand in the part that was cut
