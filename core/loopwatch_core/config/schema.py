"""Every setting, with its type and default. The type decides how people may write it."""

from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from loopwatch_core.config.tool_rules import Limits, OnOpen, Rules, ToolRule
from loopwatch_core.vocabulary import Reason

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(gt=0, le=1)]
Seconds = Annotated[float, Meta(ge=0, le=10**9)]
Period = Annotated[float, Meta(gt=0, le=10**9)]
Bytes = Annotated[int, Meta(ge=1, title="bytes")]


class Settings(Struct, frozen=True, kw_only=True):
    """The settings of the agent and the processor."""

    # The rules, on both sides.
    tools: dict[str, ToolRule] = {}
    routes: dict[str, Annotated[str, Meta(min_length=1)]] = {}
    require_confirmation: bool = False
    expected_guardrails: tuple[str, ...] = ()
    lexicons: tuple[str, ...] = ()  # files

    # Run breakers and budgets, on both sides.
    trip_after_failures: Annotated[int, Meta(ge=2, le=100)] = 3
    trip_after_repeats: Annotated[int, Meta(ge=2, le=100)] = 5
    trip_on_any_failures: bool = False
    max_blocked_calls: Count = 3
    max_turns: Count | None = None
    max_tokens: Count | None = None
    max_feedback_share: Share | None = None

    # What the agent does about them. None follows `mode`.
    mode: Literal["observe", "enforce"] = "observe"
    block: bool | None = None
    rewrite_silent: bool | None = None
    pin_failures: bool = False
    on_open: OnOpen = "result"
    end_message: str | None = None
    obey_forced_open: bool = False

    # The agent.
    endpoint: str | None = None
    control_endpoint: str | None = None  # None follows `endpoint`
    fingerprint_key: str | None = None
    watch: dict[str, str] = {}  # `module:qualname`, and its kind
    quarantine_content: bool = False
    propagate_to: tuple[str, ...] = ("internal",)  # hosts that are told a request's trace; `none` for no host

    # Access.
    token: str | None = None
    admin_token: str | None = None
    read_token: str | None = None
    insecure: bool = False
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None
    allowed_hosts: tuple[str, ...] = ()

    # The processor.
    grpc: str = "localhost:4317"
    http: str = "localhost:4318"
    web: str = "localhost:9464"
    data: str = "loopwatch-data"
    settle: Seconds = 15.0
    warmup: Seconds = 60.0
    run_timeout: Seconds = 600.0
    drain: bool = False
    open_memory: Bytes = 128 * 1024**2
    max_label_values: Count = 200
    journal_size: Bytes = 1024**3
    forward: str | None = None
    forward_protocol: Literal["grpc", "http"] | None = None
    forward_headers: dict[str, str] = {}
    forward_ca: str | None = None
    forward_cert: str | None = None
    forward_key: str | None = None
    forward_backlog: Bytes | None = None
    forward_when_full: Literal["drop", "push_back"] = "drop"
    mark_silent_errors: bool = False

    # The store and its page.
    database_url: str | None = None
    retention: Period = 30 * 86400.0
    store_size: Bytes = 5 * 1024**3
    trace_url: str | None = None
    mask: tuple[str, ...] = ()  # regular expressions
    store_evidence: bool = True
    review_surprises: bool = False

    # Incidents.
    notify: tuple[str, ...] = ()
    tenant_attribute: str | None = None

    # Fleet breakers.
    fleet_window: Period = 300.0
    fleet_min_runs: Count = 3
    fleet_min_calls: Count = 10
    fleet_failure_rate: Share = 0.5
    fleet_failures_running: Count = 5
    fleet_open_time: Period = 30.0
    fleet_max_open_time: Period = 600.0
    fleet_probes: Count = 1
    fleet_probe_timeout: Period = 30.0
    fleet_reasons: tuple[Reason, ...] = ()
    shared_credentials: bool = False

    # Closing the loop.
    implicit_feedback: Literal["off", "repeats", "any"] = "repeats"
    implicit_window: Period = 30.0
    llm_url: str | None = None
    llm_model: str | None = None
    llm_key: str | None = None
    golden_set: str | None = None
    embeddings_model: str | None = None
    admit_repeats: Count = 3
    admit_max_age: Period = 7 * 86400.0
    project: str | None = None
    lesson_half_life: Period = 14 * 86400.0
    canary_share: Share = 0.2
    canary_time: Period = 86400.0
    policy_expiry: Period = 30 * 86400.0
    pass_rate_evaluation: str | None = None
    pass_rate_floor: Share = 0.8

    @property
    def rules(self) -> Rules:
        """What a tool's own rule leaves open, it takes from the setting of the same name."""
        enforces = self.mode == "enforce"
        shared: dict[str, Any] = {name: getattr(self, name) for name in _FOR_EVERY_TOOL}
        shared |= {name: enforces for name in ("block", "rewrite_silent") if shared[name] is None}
        tools = {
            tool: replace(rule, **{name: value for name, value in shared.items() if getattr(rule, name) is None})
            for tool, rule in self.tools.items()
        }
        limits = Limits(**{name: getattr(self, name) for name in Limits.__struct_fields__})
        expected = frozenset(self.expected_guardrails)
        as_set: dict[str, Any] = {name: getattr(self, name) for name in _RULES_AS_SET}
        return Rules(
            tools=tools, routes=self.routes, default=ToolRule(**shared), limits=limits, expected=expected, **as_set
        )


_FOR_EVERY_TOOL: Final = tuple(name for name in ToolRule.__struct_fields__ if name in Settings.__struct_fields__)
_RULES_AS_SET: Final = (
    "implicit_feedback",
    "implicit_window",
    "review_surprises",
    "tenant_attribute",
    "mask",
    "store_evidence",
)
