"""Tools in a server. A request is the step, and the SDK's or FastMCP's tool shows it the function and the raw value."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import Call, Patches, remote
from loopwatch._runtime.patching.patches import open_call
from loopwatch._runtime.steps.operation import current_operation
from loopwatch._runtime.steps.served import begin_served, verdict_for_caller
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks.mcp import tools
from loopwatch.frameworks.mcp.context import CALL, VERDICT, meta_of


@contextmanager
def _serving(name: object, arguments: object, meta: Mapping[str, Any]) -> Iterator[Call | None]:
    token = current_operation.set(None)  # a server in the client's process has inherited some step of the client's
    try:
        with remote.Serving(meta.get(remote.HEADER)):
            call = begin_served(name, arguments or {}, meta.get(remote.HEADER), meta.get(CALL))
            try:
                with call.active() if call is not None else nullcontext():
                    yield call
            except BaseException as error:
                if call is not None:
                    call.raised(error)
                raise
            finally:
                if call is not None:
                    call.end()
    finally:
        guarded(current_operation.reset)(token)


def _end(call: Call, result: Any, http_request: object) -> dict[str, Any] | None:
    """Gives the verdict for the client. One that came without HTTP has started this process, and is trusted."""
    if call.step.result is None:
        tools.finish(call, result)
    elif tools.is_error(result):
        call.flagged()
    call.end()
    return verdict_for_caller(call, is_trusted=http_request is None)


def _served_call() -> Call | None:
    call = open_call()
    return call if call is not None and call.run.is_served and call.parent is None else None


# Version 2 of the SDK


def patch_middleware(module: Any, patches: Patches) -> None:
    """`Server.middleware` is public, but would leave out servers that exist already, and could not be taken back."""
    patches.replace(module.ServerRunner, "_compose_server_middleware", _outermost)


def _outermost(compose: Any) -> Any:
    @wraps(compose)
    def composing(*args: Any, **kwargs: Any) -> Any:
        return partial(_serve, compose(*args, **kwargs))

    return composing


async def _serve(handle: Any, context: Any) -> Any:
    params, meta = getattr(context, "params", None), guarded(meta_of)(context) or {}
    if getattr(context, "method", None) != "tools/call" or not isinstance(params, Mapping):
        return await handle(context)
    with _serving(params.get("name"), params.get("arguments"), meta) as call:
        result = await handle(context)
        return (call and _wire_result(call, result, context)) or result


@guarded
def _wire_result(call: Call, result: Any, context: Any) -> object:
    wire = result if isinstance(result, dict) else result.model_dump(by_alias=True, exclude_none=True)
    if wire.get("resultType") == "input_required":
        call.paused()
    elif "content" in wire:  # else the result comes later
        read = loaded("mcp.types").CallToolResult.model_validate(wire)
        if verdict := _end(call, read, getattr(context, "request", None)):
            return wire | {"_meta": {**(wire.get("_meta") or {}), VERDICT: verdict}}
    return None


# Version 1, which answers inside the handler


def patch_requests(module: Any, patches: Patches) -> None:
    if hasattr(module, "RequestResponder"):
        patches.replace(module.Server, "_handle_request", _around_request)
        patches.replace(module.RequestResponder, "respond", _before_response)


def _around_request(handle: Any) -> Any:
    @wraps(handle)
    async def serving(server: Any, message: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if type(request).__name__ != "CallToolRequest":
            return await handle(server, message, request, *args, **kwargs)
        with _serving(request.params.name, request.params.arguments, guarded(meta_of)(request.params) or {}):
            return await handle(server, message, request, *args, **kwargs)

    return serving


def _before_response(respond: Any) -> Any:
    @wraps(respond)
    async def responding(message: Any, response: Any) -> Any:
        return await respond(message, _response(message, response) or response)

    return responding


@guarded
def _response(message: Any, response: Any) -> object:
    if (call := _served_call()) is None or getattr(message.request.root, "method", None) != "tools/call":
        return None
    result = getattr(response, "root", response)
    if type(result).__name__ == "ErrorData":
        call.flagged()
    elif hasattr(result, "content"):
        http_request = getattr(message.message_metadata, "request_context", None)
        if verdict := _end(call, result, http_request):  # in a copy, as the app may keep its result
            return type(response)(result.model_copy(update={"meta": meta_of(result) | {VERDICT: verdict}}))
    return None


# Functions as tools


def patch_tools(module: Any, patches: Patches) -> None:
    patches.replace(module.Tool, "run", _around_run)
    patches.after(module.FuncMetadata, "convert_result", _see_value)


def patch_fastmcp(module: Any, patches: Patches) -> None:
    patches.replace(module.FunctionTool, "run", _around_run)
    patches.after(module.FunctionTool, "convert_result", _see_value)


def _around_run(run: Any) -> Any:
    @wraps(run)
    async def running(tool: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _served_call()) is None:
            return await run(tool, *args, **kwargs)
        if call.function is not None:  # a tool that calls another, or a retry: only the reply says what came of it
            try:
                return await run(tool, *args, **kwargs)
            finally:
                call.step.result = call.step.raised = None
        call.runs(getattr(tool, "fn", None))
        try:
            return await run(tool, *args, **kwargs)
        except Exception as error:
            call.raised(error.__cause__ or error if type(error).__name__.endswith("ToolError") else error)
            raise

    return running


def _see_value(_converted: Any, _tool: Any, value: Any) -> None:
    """Only None is lost on its way into the reply."""
    if value is None and (call := _served_call()) is not None:
        call.returned(None)
