"""The base of every YAML loader: a small file never stands for much data, and every fault is a YAMLError.

PyYAML has no such limits. This guards only the operator's own files, so it need not grow.
"""

from typing import Any, Final

import yaml

_MAX_DEPTH: Final = 64
_MAX_REPEATED: Final = 2_000_000  # characters and values that aliases stand for, in one file
_MAX_NUMBER: Final = 200  # characters
_NUMBERS: Final = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class BoundedLoader(yaml.SafeLoader):
    """A safe YAML loader that refuses a document that would expand beyond its limits."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # size and height, with the aliases written out
        self._repeated = 0
        self._depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise _fault("it is nested too deeply", event)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(node, event)
        else:
            self._extents[node] = self._extent_of(node)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag in _NUMBERS and len(node.value) > _MAX_NUMBER:
            raise _fault("a number has too many digits", node)
        try:
            built = super().construct_object(node, deep)
            if isinstance(built, str):
                built = built.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON's way to escape an emoji
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:  # as for 2025-13-45
            kind = node.tag.rpartition(":")[2]
            raise _fault(f"a value is not a valid {'text' if kind == 'str' else kind}", node) from error
        return built

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        start = self.get_mark()
        try:
            return super().scan_flow_scalar(style)
        except (ValueError, OverflowError) as error:
            raise yaml.MarkedYAMLError(problem="an escape stands for no character", problem_mark=start) from error

    def _count_alias(self, node: yaml.Node, alias: yaml.AliasEvent) -> None:
        if node not in self._extents:
            raise _fault("an alias stands inside what it stands for", alias)
        size, height = self._extents[node]
        self._repeated += size
        if self._repeated > _MAX_REPEATED:
            raise _fault("its aliases stand for too much data", alias)
        if self._depth + height > _MAX_DEPTH:
            raise _fault("it is nested too deeply", alias)

    def _extent_of(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return 1 + len(node.value), 1
        children = node.value if isinstance(node, yaml.SequenceNode) else [each for pair in node.value for each in pair]
        extents = [self._extents[child] for child in children]
        return 1 + sum(size for size, _ in extents), 1 + max((height for _, height in extents), default=0)


def _fault(problem: str, where: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)
