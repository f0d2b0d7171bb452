"""Runs a function, a coroutine, a generator or an async generator as an operation.

The operation always ends, is never current across a `yield`, and only a `Steering` changes what goes in or out.
"""

import functools
import inspect
import operator
import weakref
from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from loopwatch._runtime.breakers.steering import Instead
from loopwatch._runtime.patching.generators import wrap_async_generator, wrap_generator
from loopwatch._runtime.patching.hooks import Function, Hooks


def wrap(function: Function, hooks: Hooks) -> Function:
    wrapping = _lazy_wrapping(function) or (wrap_by_result if _lazy_wrapping(inspect.unwrap(function)) else _function)
    return functools.wraps(function)(wrapping(function, hooks))


def _lazy_wrapping(function: Function) -> Callable[[Function, Hooks], Function] | None:
    if inspect.iscoroutinefunction(function):
        return _coroutine
    if inspect.isasyncgenfunction(function):
        return wrap_async_generator
    return wrap_generator if inspect.isgeneratorfunction(function) else None


def _function(function: Function, hooks: Hooks) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        operation = hooks.begin(*args, **kwargs)
        if operation is None:
            return function(*args, **kwargs)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                return way.run()
            args, kwargs = way
        try:
            with operation.active():
                result = function(*args, **kwargs)
        except BaseException as error:
            hooks.error(operation, error)
            raise
        else:
            hooks.finish(operation, result)
        finally:
            operation.end()
        return steering.after(operation, result, args, kwargs) if steering else result

    return wrapper


def _coroutine(function: Function, hooks: Hooks) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        operation = hooks.begin(*args, **kwargs)
        if operation is None:
            return await function(*args, **kwargs)
        if steering := hooks.steering(operation):
            if isinstance(way := await steering.before_async(operation, args, kwargs), Instead):
                return await way.run_async() if way.run_async else way.run()
            args, kwargs = way
        try:
            with operation.active():
                result = await function(*args, **kwargs)
        except BaseException as error:
            hooks.error(operation, error)
            raise
        else:
            hooks.finish(operation, result)
        finally:
            operation.end()
        return steering.after(operation, result, args, kwargs) if steering else result

    return wrapper


def wrap_by_result(function: Function, hooks: Hooks) -> Function:
    """For a coroutine or generator function behind a plain decorator, where only the result tells."""
    by_type = {CoroutineType: _coroutine, GeneratorType: wrap_generator, AsyncGeneratorType: wrap_async_generator}

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if (wrapping := by_type.get(type(result))) is None:
            return result
        if hooks.steer is None:
            return wrapping(lambda *_, **__: result, hooks)(*args, **kwargs)
        return wrapping(_again(function, result, args, kwargs), hooks)(*args, **kwargs)

    return wrapper


def _again(function: Function, made: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Function:
    """Gives what `function` has made already, unless it is asked with other arguments."""

    def again(*new_args: Any, **new_kwargs: Any) -> Any:
        given, first = (*new_args, *new_kwargs.values()), (*args, *kwargs.values())
        is_same = len(given) == len(first) and all(map(operator.is_, given, first))
        return made if is_same else function(*new_args, **new_kwargs)

    if isinstance(made, CoroutineType):  # one that is steered round is never awaited, and Python would warn of that
        weakref.finalize(again, made.close).atexit = False
    return again
