"""What the agent and the processor must agree on about policies: their stamps, and who gets a canary."""

import hashlib
import re
from collections.abc import Mapping
from typing import Final

DEFAULT: Final = 0  # the version that stands in the agent's code
NAME: Final = re.compile(r"\w[\w.\-/]{0,63}")


def version_name(number: int) -> str:
    return str(number) if number != DEFAULT else "default"


def label(name: str, number: int) -> str:
    return f"{name}@{version_name(number)}"


def stamp(versions: Mapping[str, int]) -> str:
    return ",".join(sorted(label(name, number) for name, number in versions.items()))


def gets_canary(salt: str, conversation: str, share: float) -> bool:
    """The same in every process. Each canary has its own salt, so that it is not always the same users who try."""
    digest = hashlib.sha256(f"{salt}\n{conversation}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:8], "big") < share * 2**64
