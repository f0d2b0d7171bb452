"""Internal: one adapter per framework. Nothing here is for apps to import, and any of it may change.

An adapter translates a framework's calls into calls of `loopwatch._runtime`, and imports no framework. Each is a
folder, with those of these files that it needs:

    runs.py  models.py  tools.py  memory.py    the steps of that kind
    steering.py                                how the framework takes what a breaker puts in a call's place
    hooks.txt                                  so that start-up learns what to wait for without importing anything:

        supports DISTRIBUTION LOWEST BELOW     the versions that the adapter is made for
        patch MODULE FILE.FUNCTION ...         each gets the module and a `Patches`, once the program has imported it
        optional MODULE ...                    some supported versions lack it, so that is not warned of

Names that start with `_` hold what adapters share. See CONTRIBUTING.md.
"""

import os


def _read(directive: str) -> dict[str, list[list[str]]]:
    folder = os.path.dirname(__file__)  # noqa: PTH120 (importing pathlib would slow every child process)
    found = {}
    for adapter in sorted(os.listdir(folder)):  # noqa: PTH208
        if os.path.isfile(path := f"{folder}/{adapter}/hooks.txt"):  # noqa: PTH113
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a text file takes thrice as long to open)
                lines = file.read().decode().removeprefix("\ufeff").splitlines()
            found[adapter] = [words[1:] for words in map(str.split, lines) if words[:1] == [directive]]
    return found


def supported_versions() -> dict[str, list[list[str]]]:
    """By adapter: a distribution, its lowest supported version, and the first that is not."""
    return _read("supports")


def optional_modules() -> set[str]:
    return {module for lines in _read("optional").values() for line in lines for module in line}


# Adapter -> a module of its framework -> the adapter's functions that patch it.
ADAPTERS = {adapter: {hook[0]: hook[1:] for hook in hooks} for adapter, hooks in _read("patch").items()}
