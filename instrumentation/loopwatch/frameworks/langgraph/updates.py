"""What a node has written to the state, as the result that a route judges, and what the state did not take."""

from typing import Any

from loopwatch._runtime import Agent, current
from loopwatch_core.signals.delivery import holds_result

GO_TO = "branch:to:"
_CONTAINERS = (list, tuple, dict)


def update_of(task: Any) -> dict[str, Any]:
    """A node may hand back the whole state. What it passed on untouched is not its work."""
    before = task.input if isinstance(task.input, dict) else getattr(task.input, "__dict__", {})
    written = {channel: value for channel, value in task.writes if not channel.startswith(("__", GO_TO))}
    changed = {channel: value for channel, value in written.items() if before.get(channel) is not value}
    if any(isinstance(value, (str, *_CONTAINERS)) and value for value in changed.values()):
        return changed
    # It shows nothing new, so an empty list may be the one that it would have filled in place.
    return {channel: value for channel, value in written.items() if _is_empty(value)} | changed


def _is_empty(value: Any) -> bool:
    return isinstance(value, _CONTAINERS) and not value


def as_said(update: dict[str, Any]) -> dict[str, Any]:
    """In a state of messages, plain code reports in a message that it writes itself."""
    messages = update.get("messages")
    message = messages[0] if isinstance(messages, list) and len(messages) == 1 else messages
    text = getattr(message, "content", None)
    return {"result": text} if len(update) == 1 and isinstance(text, str) and text else update


def see_writes(written: list[tuple[str, Any]], entries: Any) -> None:
    """LangGraph discards, without a word, what a node returns under a key that the state does not declare."""
    node = current()
    if not isinstance(node, Agent) or not node.step.node or node.last_reply is not None:
        return
    update = next((each.value for each in entries if hasattr(each, "mapper") and type(each.value) is dict), {})
    kept, run, step = dict(written), node.run, node.step
    for key, value in [(key, value) for key, value in update.items() if key not in kept]:
        for call in run.recent_calls():
            is_own = call.invocation == step.invocation and call.start >= step.start
            if not (is_own and holds_result(run.read(value), call)):
                continue
            if not any(holds_result(run.read(other), call) for other in kept.values()):
                named = f" {key!r:.64}" if run.session.captures_content else ""  # a key may be made of data
                run.see_loss(call, f"{step.name} returned it under a key{named} that the state does not declare")
