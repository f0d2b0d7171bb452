"""One adapter per framework. An adapter translates a framework's calls into calls of `loopwatch._runtime`.

Beside each adapter stands a `.hooks` file, so that start-up learns what to wait for without importing anything:

    supports DISTRIBUTION LOWEST BELOW     the versions that the adapter is made for
    patch MODULE FUNCTION                  it gets the module and a `Patches`, once the program has imported that

Adapters import no framework.
"""

import os

_SUFFIX = ".hooks"


def _read(directive: str) -> dict[str, list[list[str]]]:
    folder = os.path.dirname(__file__)  # noqa: PTH120 (importing pathlib would slow every child process)
    found = {}
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        if name.endswith(_SUFFIX):
            with open(f"{folder}/{name}", encoding="ascii") as file:  # noqa: PTH123
                found[name[: -len(_SUFFIX)]] = [line.split()[1:] for line in file if line.startswith(directive + " ")]
    return found


def supported_versions() -> dict[str, list[list[str]]]:
    """By adapter: a distribution, its lowest supported version, and the first that is not."""
    return _read("supports")


# Adapter (a module of this package) -> a module of its framework -> the adapter's function that patches it.
ADAPTERS = {adapter: {hook[0]: hook[1] for hook in hooks} for adapter, hooks in _read("patch").items()}
