"""Runs a function, a coroutine, a generator, an async generator or a stream as an operation.

The operation always ends, is never current across a `yield`, and only a `Steering` changes what goes in or out.
A stream's lasts until the stream is read. That of a generator which is still open at the exit is ended then.
"""

import atexit
import functools
import inspect
import operator
import sys
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from contextlib import nullcontext
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any
from weakref import WeakKeyDictionary

from loopwatch._faults import guarded, report
from loopwatch._runtime.steering import Instead, Steering
from loopwatch._runtime.steps.operation import Operation

Function = Callable[..., Any]
Wrapping = Callable[[Function], Function]
Hook = Callable[[Any, Any], None]


class Hooks:
    """An adapter's functions, made safe. See `Patches.trace`."""

    __slots__ = ("_begin", "_is_active", "each", "error", "finish", "steer")

    def __init__(
        self,
        begin: Callable[..., Operation | None],
        finish: Hook | None = None,
        each: Hook | None = None,
        error: Hook | None = None,
        steer: Steering | None = None,
        is_active: Callable[[], bool] = lambda: True,
    ) -> None:
        self.steer = steer
        self._begin, self._is_active = begin, is_active
        self.finish: Hook = guarded(finish) if finish else lambda operation, value: operation.returned(value)
        self.each = each  # guarded where it is called
        self.error: Hook = guarded(error) if error else lambda operation, raised: operation.raised(raised)

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Operation | None:
        """It takes the arguments packed, as each further layer would copy them."""
        try:
            return self._begin(*args, **kwargs) if self._is_active() else None
        except Exception as error:
            report(getattr(self._begin, "__qualname__", "a hook"), error)
            return None

    def steering(self, operation: Operation | None) -> Steering | None:
        if not isinstance(operation, Operation) or not (session := operation.run.session).steers:
            return None
        return self.steer or next(filter(None, (each.steering_for(operation) for each in session.observers)), None)


_started: WeakKeyDictionary[Operation, None] = WeakKeyDictionary()  # in order
_writer_id = 0


@guarded
def _end_at_exit(operation: Operation) -> None:
    global _writer_id
    _started[operation] = None
    if id(operation.run.writer) != _writer_id:
        _writer_id = id(operation.run.writer)
        # The latest handler runs first, and this one has to run before the provider's own shutdown.
        atexit.unregister(_end_all)
        atexit.register(_end_all)


@guarded
def _end_all() -> None:
    for operation in reversed(list(_started)):
        if not operation.ended and operation.run.is_open:
            operation.paused()
            operation.end()


def wrap_generator(function: Function, hooks: Hooks) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        operation = hooks.begin(args, kwargs)
        if operation is None:
            return (yield from inner)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                return (yield from way.run())
            inner = function(*way.args, **way.kwargs) if way.args is not args or way.kwargs is not kwargs else inner
        try:
            result = yield from _step_through(inner, operation, hooks.each)
        except BaseException as error:
            hooks.error(operation, error)
            raise
        else:
            hooks.finish(operation, result)
            return result
        finally:
            operation.end()

    return wrapper


def _step_through(inner: Any, operation: Operation, each: Hook | None) -> Generator[Any, Any, Any]:
    """Does what `yield from` does to a generator, with the operation current only while that runs.

    A long stream comes through here for each chunk, and a `with` block or a `guarded` hook would double the cost.
    """
    if not hasattr(inner, "throw"):  # another library's wrapper has made a bare iterator of it
        inner = (item for item in inner)
    activation, send = operation.active(), inner.send
    _end_at_exit(operation)
    resume, given = send, None
    while True:
        activation.enter()
        try:
            held = [resume(given)]  # a variable would keep the item alive after the app has let it go
        except StopIteration as end:
            return end.value
        finally:
            given = None  # an exception that this frame kept would keep this frame
            activation.leave()
        try:
            if each is not None:
                each(operation, held[0])
        except Exception as error:
            report(getattr(each, "__qualname__", "a hook"), error)
        try:
            resume, given = send, (yield held.pop())
        except GeneratorExit:
            with activation:
                inner.close()
            raise
        except BaseException as thrown:  # the consumer's, and the inner generator's to handle
            resume, given = inner.throw, thrown


def wrap_async_generator(function: Function, hooks: Hooks) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        operation = hooks.begin(args, kwargs)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                inner, operation = _each_of(way.run()), None
            elif way.args is not args or way.kwargs is not kwargs:
                inner = function(*way.args, **way.kwargs)
        stepper = _AsyncStepper(inner, operation, hooks)
        try:
            resumed = stepper.first()
            while (item := await stepper.step(resumed)) is not _EXHAUSTED:
                try:
                    resumed = stepper.inner.asend((yield item))
                except BaseException as thrown:  # the consumer's, and the inner generator's to handle
                    resumed = stepper.inner.athrow(thrown)
        finally:
            stepper.end()

    return wrapper


_EXHAUSTED = object()


async def _each_of(items: Iterable[Any]) -> AsyncGenerator[Any, None]:
    for item in items:
        yield item


class _AsyncStepper:
    def __init__(self, inner: Any, operation: Operation | None, hooks: Hooks) -> None:
        self.inner = inner if hasattr(inner, "athrow") else (item async for item in inner)
        self._operation = operation
        self._activation = operation.active() if operation is not None else nullcontext()
        self._hooks = hooks
        self._each = guarded(hooks.each) if hooks.each else None
        if operation is not None:
            _end_at_exit(operation)

    def first(self) -> Awaitable[Any]:
        """The wrapper closes the inner generator. If the event loop knew of it too, both would do so at once."""
        loop_hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
        try:
            return self.inner.asend(None)
        finally:
            sys.set_asyncgen_hooks(*loop_hooks)

    async def step(self, resumed: Awaitable[Any]) -> Any:
        try:
            with self._activation:
                item = await resumed
        except StopAsyncIteration:
            self._tell(self._hooks.finish, None)
            return _EXHAUSTED
        except BaseException as error:
            self._tell(self._hooks.error, error)
            raise
        if self._each is not None:
            self._tell(self._each, item)
        return item

    def end(self) -> None:
        if self._operation is not None:
            self._operation.end()

    def _tell(self, hook: Hook, value: object) -> None:
        if self._operation is not None:
            hook(self._operation, value)


def wrap(function: Function, hooks: Hooks) -> Function:
    """Gives a function of the same sort that runs this one as an operation."""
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
        operation = hooks.begin(args, kwargs)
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
        operation = hooks.begin(args, kwargs)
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


def wrap_stream(function: Function, hooks: Hooks) -> Function:
    """For a function that yields, or that returns a generator, awaited or not."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return wrap(function, hooks)

    def plain(*args: Any, **kwargs: Any) -> Any:
        if (operation := hooks.begin(args, kwargs)) is None:
            return function(*args, **kwargs)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                return way.run()
            args, kwargs = way
        with _Opening(operation, hooks) as opening, operation.active():
            stream = function(*args, **kwargs)
        return opening.follow(stream)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        if (operation := hooks.begin(args, kwargs)) is None:
            return await function(*args, **kwargs)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                return way.run()
            args, kwargs = way
        with _Opening(operation, hooks) as opening, operation.active():
            stream = await function(*args, **kwargs)
        return opening.follow(stream)

    return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)


class _Opening:
    """The call that returns a stream. The operation ends with that call only if it fails."""

    def __init__(self, operation: Operation, hooks: Hooks) -> None:
        self._operation, self._hooks = operation, hooks

    def __enter__(self) -> "_Opening":
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self._hooks.error(self._operation, error)
            self._operation.end()

    def follow(self, stream: Any) -> Any:
        followed = wrap_by_result(
            lambda: stream, Hooks(lambda: self._operation, self._hooks.finish, self._hooks.each)
        )()
        if followed is stream:  # an object of its own class, which a generator cannot stand in for
            self._operation.end()
        return followed
