"""Reads the signatures of the app's functions without evaluating their annotations.

From Python 3.14 an annotation may name what is defined later, or only for type checkers.
"""

import inspect
import sys
from typing import Any

from loopwatch._faults import log

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def annotations_of(function: Any) -> dict[str, Any]:
        """A name that is not defined comes as a `ForwardRef`."""
        try:
            return get_annotations(function, format=Format.FORWARDREF) if callable(function) else {}
        except Exception as error:  # an annotation is any expression
            log.debug("loopwatch: an annotation raised %s, so none is read", type(error).__name__)
            return {}

    def signature_of(function: Any) -> inspect.Signature:
        try:
            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        except Exception as error:
            raise ValueError("it has no signature that can be read") from error  # as callers expect of `inspect`

else:

    def annotations_of(function: Any) -> dict[str, Any]:
        return getattr(function, "__annotations__", {})

    def signature_of(function: Any) -> inspect.Signature:
        return inspect.signature(function)


def returns_text(function: Any) -> bool:
    return annotations_of(function).get("return") in (str, "str")
