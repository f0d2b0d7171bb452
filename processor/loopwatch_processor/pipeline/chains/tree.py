"""Turns a trace's records into steps: one for each logical action, each with its agent, invocation and run."""

from collections import defaultdict
from collections.abc import Collection
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.outcome.attempts import Attempt
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.pipeline.chains import duplicates
from loopwatch_processor.pipeline.chains.logged_messages import attach_messages
from loopwatch_processor.pipeline.dialects.origins import with_version
from loopwatch_processor.pipeline.dialects.spans import judge_record
from loopwatch_processor.pipeline.record import Record

_LEVELS_SEARCHED = 32  # below a workflow. Each of a row of nested ones searches anew
_MAX_ATTEMPTS = 256  # the last of a call. Each failed one is compared with all the others

_by_start = attrgetter("start", "end", "span_id")
_by_end = attrgetter("end")


class _Place(Struct, gc=False):
    """What a span inherits from its ancestors."""

    invocation: bytes
    top: Record | None = None  # None if the ancestors end at a span that has not come
    agent: str = UNKNOWN
    holder: Record | None = None  # the nearest agent or workflow
    run: Record | None = None
    call: Record | None = None  # a call between here and the holder
    model: Record | None = None
    in_request: bool = False  # below the call's request, where the other side's own dependencies are
    conversation: str = ""
    version: str = ""
    owner: bytes = b""


class Tree(Struct):
    """A trace's records, sorted by what they are."""

    steps: list[Record]  # in the order of `position`
    runs: list[Record]
    signals: list[Record] = []
    dangling: list[Record] = []  # steps whose agent has not come, or never will
    has_jumps: bool = False  # a turn is missing somewhere
    after_gaps: Collection[bytes] = ()  # ids of the spans that something may be missing before

    def adopt_orphans(self) -> None:
        """For a trace that will get no more spans. Where one agent ran at the time, a step is taken as its."""
        agents = [step for step in self.steps if step.kind == "agent"][:64]
        for step in self.dangling:
            step.orphan = True
            around = [agent for agent in agents if agent.start <= step.start and step.end <= agent.end]
            if len(around) == 1 and step.agent in (UNKNOWN, around[0].agent):
                step.agent, step.invocation, step.run = around[0].agent, around[0].invocation, around[0].run


def position(step: Record) -> tuple[int, int, int, bytes]:
    """The order that the tracker wants: calls by their start, agents by their end."""
    if step.kind == "agent":
        return step.end, 2, -step.start, step.span_id
    if step.inferred:
        return step.start, 1 if step.start < step.end else -1, 0, step.span_id
    return step.start, 0, step.end, step.span_id


def build_tree(records: list[Record], rules: Rules) -> Tree:
    """Sorts a trace's records into steps, runs and signals. It changes the records."""
    return _Walk(rules).through(records)


class _Walk:
    def __init__(self, rules: Rules) -> None:
        self.steps: list[Record] = []
        self.runs: list[Record] = []
        self.signals: list[Record] = []
        self.dangling: list[Record] = []
        self._rules = rules
        self._has_plain_root = False
        self._logged: list[Record] = []
        self._children: defaultdict[bytes, list[Record]] = defaultdict(list)
        self._requests: dict[bytes, tuple[Record, list[Attempt]]] = {}  # by the call that made them

    def through(self, records: list[Record]) -> Tree:
        children = self._children
        for record in sorted(records, key=_by_start):
            children[record.parent].append(record)
        known = {record.span_id for record in records}
        for parent in [parent for parent in children if parent not in known]:
            self._walk(parent)
        while children:  # parents that form a cycle
            self._walk(next(iter(children)))
        for call, attempts in self._requests.values():
            if not call.trusted and any(attempt.is_failure for attempt in attempts):
                call.attempts = tuple(sorted(attempts, key=_by_end)[-_MAX_ATTEMPTS:])
                judge_record(call, self._rules)
        # A client's instrumentor that does not see the framework's spans puts its own under the request's.
        has_two_owners = self._has_plain_root and any(step.kind == "agent" for step in self.steps)
        if has_two_owners or len({step.origin.scope for step in self.steps}) > 1:
            self.steps = duplicates.merge_siblings(self.steps, self._rules)
        if self._logged:
            attach_messages(self.steps, self._logged)
        return Tree(sorted(self.steps, key=position), self.runs, self.signals, self.dangling)

    def _walk(self, parent: bytes) -> None:
        # With a stack of its own: a trace can be deeper than Python's.
        stack = [(parent, _Place(parent))]
        while stack:
            parent, place = stack.pop()
            siblings = self._children.pop(parent, [])
            for record in siblings:
                if record.role == "remark" and self._take_remark(record):
                    continue
                has_children = record.span_id in self._children
                inside = replace(place) if has_children or record.kind == "agent" or not parent else place
                if not parent:
                    inside.top = record
                self._visit(record, inside, inside is not place)
                if has_children:
                    stack.append((record.span_id, inside))

    def _take_remark(self, remark: Record) -> bool:
        if remark.kind != "model":
            return duplicates.fold_remark(remark, self.steps, self._rules)
        self._logged.append(remark)
        return True

    def _visit(self, record: Record, place: _Place, owns_place: bool) -> None:
        if not record.conversation:
            record.conversation = place.conversation
        elif owns_place:
            place.conversation = record.conversation
        if record.role == "signal":
            self.signals.append(record)
        elif record.role == "plain":
            self._visit_plain(record, place, owns_place)
        elif record.kind == "agent":
            self._visit_agent(record, place)
        else:
            self._visit_step(record, place, owns_place)

    def _visit_plain(self, record: Record, place: _Place, owns_place: bool) -> None:
        if record.attempts and place.call is not None and place.model is None and not place.in_request:
            self._requests.setdefault(place.call.span_id, (place.call, []))[1].extend(record.attempts)
            place.in_request = owns_place
        if owns_place and record.agent != UNKNOWN and not (place.holder and place.holder.node):
            place.agent = record.agent
        if not record.parent and (first := self._first_inside(record)) is not None and first.kind == "model":
            # A hand-written loop has no agent span. Its root is the run.
            record.kind, record.agent, record.run = "agent", place.agent, record.span_id
            place.run, place.invocation = record, record.span_id
            self._has_plain_root = True
            self.runs.append(record)

    def _visit_agent(self, record: Record, place: _Place) -> None:
        holder = place.holder
        if record.role == "workflow" and not self._acts_as_agent(record, place):
            return
        is_same = holder is not None and place.call is None and holder.agent == record.agent and holder.role == "step"
        if holder is not None and is_same and duplicates.has_room(holder):
            duplicates.merge(holder, record, self._rules)
            return
        if place.run is None:
            place.run = record
            self.runs.append(record)
        if holder is not None and holder.role == "step":
            record.delegator, record.delegator_invocation = holder.agent, holder.invocation
            if place.call is not None:
                record.inner, record.outer = True, place.call.span_id
        record.invocation = place.invocation[:8] + record.agent.encode() if record.node else record.span_id
        record.run, record.owner = place.run.span_id, place.owner
        if not record.node:
            place.owner = record.span_id
        place.holder, place.agent, place.invocation, place.call, place.model = (
            record,
            record.agent,
            record.invocation,
            None,
            None,
        )
        if record.origin.version != UNKNOWN:
            place.version = record.origin.version
        self.steps.append(record)

    def _acts_as_agent(self, workflow: Record, place: _Place) -> bool:
        """A workflow is an agent if it is the outermost and makes calls itself, or if it is a graph."""
        if workflow.agent != UNKNOWN and not (place.holder and place.holder.node):
            place.agent = workflow.agent
        if place.holder is not None and place.holder.role == "step":
            return False
        first = self._first_inside(workflow)
        if first is None:
            return False
        if first.kind == "agent" and not first.node:
            if place.run is None:
                place.run = place.holder = workflow
                workflow.agent, workflow.run = first.agent, workflow.span_id
                self.runs.append(workflow)
            return False
        if workflow.agent == UNKNOWN:
            workflow.agent = workflow.name if first.node else self._name_inside(workflow) or workflow.name
        workflow.role, workflow.name = "step", workflow.agent
        return True

    def _first_inside(self, record: Record) -> Record | None:
        """The first agent below it with no step in between, else the first model call, else the first step."""
        found: list[Record] = []
        level, budget = [record], 512
        for _ in range(_LEVELS_SEARCHED):
            below = [child for parent in level for child in self._children.get(parent.span_id, ())[:256]]
            found += (child for child in below if child.role == "step")
            level = [child for child in below if child.role != "step"]
            if not level or (budget := budget - len(below)) <= 0:
                break
        return min(found, key=lambda step: (step.kind != "agent", step.kind != "model", _by_start(step)), default=None)

    def _name_inside(self, workflow: Record) -> str | None:
        children = self._children.get(workflow.span_id, ())
        return next((child.agent for child in children if child.agent != UNKNOWN), None)

    def _visit_step(self, record: Record, place: _Place, owns_place: bool) -> None:
        if owns_place:
            place.in_request = False
        outer = place.model if record.kind == "model" else place.call
        if outer is not None and duplicates.is_inner_duplicate(outer, record):
            duplicates.merge(outer, record, self._rules)
            return
        record.role = "step"
        record.invocation, record.owner = place.invocation, place.owner
        if record.agent == UNKNOWN:
            record.agent = place.agent
        # A parent that has not come may be the agent itself, and the invocation has to stay the same when it does.
        if (record.agent != place.holder.agent) if place.holder is not None else place.top is not None:
            record.invocation += record.agent.encode()
        if place.call is not None:
            record.inner = True
            if record.kind == "model":  # a tool's own use of a model is no turn of the agent's
                record.invocation = place.call.span_id
            elif not record.call_id:
                record.outer = place.call.span_id
        if place.version and place.version != record.origin.version:
            record.origin = with_version(record.origin, place.version)
        if place.run is not None:
            record.run = place.run.span_id
        elif place.top is None:
            self.dangling.append(record)
        if owns_place:
            place.model, place.call = (record, place.call) if record.kind == "model" else (None, record)
            place.owner = place.owner if record.kind == "model" else record.span_id
        self.steps.append(record)
