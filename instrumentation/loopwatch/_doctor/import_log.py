"""For `loopwatch doctor`: notes which frameworks and stores a run imports, at once, as the program may be killed."""

import json
import sys
from functools import partial
from types import FrameType, ModuleType

from loopwatch._faults import guarded
from loopwatch._import_watcher import ImportWatcher
from loopwatch.frameworks import ADAPTERS


def start(path: str, stores: list[str]) -> None:
    hooked = (module for hooks in ADAPTERS.values() for module in hooks)
    sys.meta_path.insert(0, ImportWatcher(frozenset((*hooked, *stores)), partial(_note, path)))


@guarded
def _note(path: str, module: ModuleType) -> None:
    importer = _importer(sys._getframe())
    entry = {"module": module.__name__, "by": importer.get("__name__"), "file": importer.get("__file__")}
    with open(path, "a", encoding="utf-8") as log:  # noqa: PTH123
        log.write(json.dumps(entry) + "\n")


def _importer(frame: FrameType | None) -> dict[str, object]:
    """The globals of the code that asked for the import."""
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in ("loopwatch", "importlib"):
        frame = frame.f_back
    return frame.f_globals if frame else {}
