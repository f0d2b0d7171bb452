"""What a tool's function says about returning None: by its annotation, or by the way it is written."""

import dis
import inspect
import types
import typing
from functools import lru_cache
from itertools import pairwise
from typing import Any, Final

from loopwatch._faults import log
from loopwatch._runtime.signatures import annotations_of

# What gives None for a record that is not there, in the standard library and the common database clients.
_FINDING: Final = frozenset(
    "get fetchone fetchrow fetchval first scalar find_one one_or_none scalar_one_or_none next".split()
)


def promises_value(function: object) -> bool | None:
    """True for `-> dict`, False for `-> None`, and None where it leaves the question open, as Optional does."""
    annotation = _return_annotation(function)
    if annotation is type(None):
        return False
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    choices = typing.get_args(annotation) if is_union else (annotation,)
    return None if any(map(_may_be_none, choices)) else True


def _may_be_none(annotation: Any) -> bool:
    if typing.get_origin(annotation) is typing.Literal:
        return None in typing.get_args(annotation)
    # Whatever is not a class, such as a type variable or a `type` alias, could stand for anything.
    return annotation in (Any, object, type(None)) or not isinstance(typing.get_origin(annotation) or annotation, type)


def _return_annotation(function: Any) -> Any:
    try:
        function = inspect.unwrap(function)
        # Alone, because an argument's annotation may name what is imported only for type checkers.
        written = annotations_of(function).get("return", Any)
        stub = types.SimpleNamespace(__annotations__={"return": written})
        return typing.get_type_hints(stub, getattr(function, "__globals__", {}))["return"]
    except Exception as error:  # evaluating an annotation runs the user's code
        log.debug("loopwatch: cannot read a return annotation: %s", type(error).__name__)
        return Any


def expects_none(function: object) -> bool:
    """Whether None is one of its answers. Where nothing says so, it may as well be a missing `return`."""
    if isinstance(function, types.CodeType):  # all that is known of a tool that was not declared
        return _is_written_to_miss(function)
    annotation = _return_annotation(function)
    if annotation is not Any:
        return promises_value(function) is None
    code = (
        getattr(inspect.unwrap(function), "__code__", None)
        if inspect.isfunction(function) or inspect.ismethod(function)
        else None
    )
    return code is not None and _is_written_to_miss(code)


@lru_cache(maxsize=256)
def _is_written_to_miss(code: types.CodeType) -> bool:
    """Whether it looks a record up, or returns a value in one place and None in another."""
    returned = [
        step if step.opname == "RETURN_CONST" else before
        for before, step in pairwise(dis.get_instructions(code))
        if step.opname in ("RETURN_VALUE", "RETURN_CONST")
    ]
    are_none = {step.opname.endswith("_CONST") and step.argval is None for step in returned}
    return False in are_none and (True in are_none or not _FINDING.isdisjoint(code.co_names))
