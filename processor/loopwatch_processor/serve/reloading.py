"""Which of the settings that have changed a running processor can take up, as it does on SIGHUP."""

from typing import Final, NamedTuple

from msgspec.structs import replace

from loopwatch_core.config import Settings

_TLS: Final = ("tls_cert", "tls_key")
_FORWARD: Final = ("forward", "forward_protocol", "forward_headers", "forward_ca", "forward_cert", "forward_key")
_ALWAYS: Final = ("token", "admin_token", "read_token", "insecure", "allowed_hosts", "lexicons", "mark_silent_errors")
# Agents share the file. The processor has no use for these, unless they change its rules.
_FOR_AGENTS: Final = (
    *("mode", "block", "rewrite_silent", "pin_failures", "on_open", "end_message", "obey_forced_open", "endpoint"),
    *("control_endpoint", "fingerprint_key", "watch", "quarantine_content", "propagate_to", "tls_ca"),
)


class Reload(NamedTuple):
    """The settings that are in force after a reload, with the names of those that changed, and that could not."""

    settings: Settings
    changed: list[str]
    waiting: list[str]

    @classmethod
    def between(cls, old: Settings, new: Settings) -> "Reload":
        differing = [name for name in Settings.__struct_fields__ if getattr(old, name) != getattr(new, name)]
        changed = [name for name in differing if _can_change(name, old, new)]
        waiting = [name for name in differing if name not in changed]
        return cls(replace(old, **{name: getattr(new, name) for name in changed}), changed, waiting)


def _can_change(name: str, old: Settings, new: Settings) -> bool:
    if name in _TLS:  # a port cannot begin or cease to speak TLS
        return bool(old.tls_cert and new.tls_cert)
    if name in _FORWARD:
        return (old.forward is None) == (new.forward is None)
    return name in _ALWAYS or name in _FOR_AGENTS or replace(old, **{name: getattr(new, name)}).rules != old.rules
