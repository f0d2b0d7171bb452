"""What a function's return annotation says about None."""

import inspect
import types
import typing
from typing import Any

from loopwatch._faults import log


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
        written = getattr(function, "__annotations__", {}).get("return", Any)
        stub = types.SimpleNamespace(__annotations__={"return": written})
        return typing.get_type_hints(stub, getattr(function, "__globals__", {}))["return"]
    except Exception as error:  # evaluating an annotation runs the user's code
        log.debug("loopwatch: cannot read a return annotation: %s", type(error).__name__)
        return Any
