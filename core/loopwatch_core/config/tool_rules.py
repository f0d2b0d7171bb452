"""What users can tell the rules about their own tools."""

from typing import Literal

from msgspec import Struct

from loopwatch_core.caching import cached_property
from loopwatch_core.text.patterns import searcher
from loopwatch_core.vocabulary import Reason

OnOpen = Literal["result", "fallback", "ask", "end"]
MemoryScope = Literal["task", "conversation", "user", "project", "global"]
Names = str | tuple[str, ...]
Agents = bool | str | tuple[str, ...]  # all, none, or those with these names


def names_in(names: Names) -> tuple[str, ...]:
    """The names in a setting. Text may list several, with commas."""
    return tuple(filter(None, map(str.strip, names.split(",")))) if isinstance(names, str) else names


class ToolRule(Struct, frozen=True, kw_only=True):
    """The settings of one tool."""

    none_is: Literal["failed", "empty", "ok"] | None = None
    failed_if: str | None = None
    ok_if: str | None = None
    ignore_rules: Names = ()  # ids of the rules that are wrong about its results
    min_score: float | None = None
    fallback: str | None = None
    polling: bool = False
    critical: bool = False  # any incident of it that lasts is a page
    next_step: str | None = None  # what the model is told to do while the tool is blocked
    breaker_key: str | None = None  # an argument whose value has a breaker of its own

    # Trajectory checks.
    after: Names = ()  # tools that must have worked before it is called
    forbidden: Agents = False
    required: Agents = False
    required_arguments: Names = ()
    require_source: bool | None = None  # None asks it only of a write that declares a shared scope
    max_scope: MemoryScope | None = None

    # Where one of these is None, `Settings.rules` fills it in.
    require_confirmation: bool | None = None
    block: bool | None = None
    rewrite_silent: bool | None = None
    pin_failures: bool | None = None
    on_open: OnOpen | None = None
    end_message: str | None = None
    fleet_reasons: tuple[Reason, ...] | None = None
    shared_credentials: bool | None = None

    def __post_init__(self) -> None:
        for pattern in filter(None, (self.failed_if, self.ok_if)):
            searcher(pattern)  # raises for one that cannot be used
        for name, agents in (("forbidden", self.forbidden), ("required", self.required)):
            if isinstance(agents, str) and agents.lower() in ("true", "false", "yes", "no"):
                raise ValueError(f"{name}: write true or false without quotes, or name agents")
        if self.forbidden is True and self.required:
            raise ValueError("a tool cannot be both forbidden and required")

    def ignores(self, rule_id: str) -> bool:
        return bool(self.ignore_rules) and rule_id in names_in(self.ignore_rules)

    @property
    def has_checks(self) -> bool:
        about_calls = self.after or self.forbidden or self.required or self.required_arguments
        return bool(about_calls or self.require_source or self.max_scope)


class Limits(Struct, frozen=True, kw_only=True):
    """What trips a run's breakers."""

    trip_after_failures: int = 3
    trip_after_repeats: int = 5
    trip_on_any_failures: bool = False
    max_blocked_calls: int = 3
    max_turns: int | None = None
    max_tokens: int | None = None
    max_feedback_share: float | None = None


class Rules(Struct, frozen=True, kw_only=True, dict=True):
    """The part of the settings that decides verdicts, with each tool's defaults filled in."""

    tools: dict[str, ToolRule] = {}
    routes: dict[str, str] = {}
    default: ToolRule = ToolRule()
    limits: Limits = Limits()
    expected: frozenset[str] = frozenset()  # guardrails' rules that are meant to block
    implicit_feedback: Literal["off", "repeats", "any"] = "repeats"
    implicit_window: float = 30.0
    review_surprises: bool = False
    tenant_attribute: str | None = None
    mask: tuple[str, ...] = ()  # the user's regular expressions, for what is stored or shown
    store_evidence: bool = True

    @cached_property
    def checked_tools(self) -> frozenset[str]:
        """Those that a trajectory check names."""
        checked = ((name, rule) for name, rule in self.tools.items() if rule.has_checks)
        return frozenset(
            each for name, rule in checked for each in (name, rule.fallback, *names_in(rule.after)) if each
        )

    def for_tool(self, name: str) -> ToolRule:
        return self.tools.get(name, self.default)

    def route(self, step_name: str, agent: str) -> str | None:
        """Who has to hear of this step, if not its caller. A route for the step beats one for its agent."""
        return (self.routes.get(step_name) or self.routes.get(agent)) if self.routes else None
