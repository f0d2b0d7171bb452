"""Carries the current operation into `multiprocessing` children and process pools, as headers."""

from collections.abc import Callable
from functools import partial, wraps
from multiprocessing.process import BaseProcess
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import context
from loopwatch._runtime.carrying import remote
from loopwatch._runtime.patching.patches import Patches


@guarded
def carry_context(patches: Patches) -> None:
    from concurrent.futures import ProcessPoolExecutor  # that fails while the program exits

    patches.replace(BaseProcess, "start", _carrying_start)
    patches.replace(ProcessPoolExecutor, "submit", _carrying_submit)


@guarded
def current_headers() -> dict[str, str] | None:
    operation = context.current()
    if operation is None:
        return None
    operation.run.lose_sight()
    return remote.to_headers(operation.span, operation.step.agent, operation.conversation, operation.run.rules.routes)


def _carrying_start(start: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(start)
    def carry(process: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_pools = getattr(getattr(process, "_target", None), "__module__", "") == "concurrent.futures.process"
        if not (is_pools or process.daemon) and (headers := current_headers()):  # those go on to serve other runs
            vars(process)[remote.PROCESS_HEADERS] = headers
        return start(process, *args, **kwargs)

    return carry


def _carrying_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def carry(executor: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        headers = current_headers()
        return submit(executor, partial(_continuing, headers, job) if headers else job, *args, **kwargs)

    return carry


def _continuing(headers: dict[str, str], job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with remote.continuing(headers):
        return job(*args, **kwargs)
