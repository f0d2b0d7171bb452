"""What a node has written to the state, as the result that a route judges."""

from typing import Any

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
