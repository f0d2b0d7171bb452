"""A program that prints which functions of the standard library are replaced while a step is open."""

import json
import sys
from importlib import import_module

import loopwatch

_IMPORTED_FIRST = """asyncio concurrent.futures.process concurrent.futures.thread contextvars http.client http.server
json logging multiprocessing.pool queue signal socket sqlite3 ssl subprocess threading urllib.request warnings"""


def functions():
    found = {}
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] not in sys.stdlib_module_names:
            continue
        for name, value in list(vars(module).items()):
            if isinstance(value, type):
                found |= {(value.__name__, key, id(value)): each for key, each in vars(value).items() if callable(each)}
            if callable(value):
                found[module_name.lstrip("_"), name, module_name] = value
    return found


if __name__ == "__main__":
    import_module("typing_extensions")  # OpenTelemetry imports it, and it patches `typing`
    for each in _IMPORTED_FIRST.split():
        import_module(each)
    before = functions()
    loopwatch.instrument()
    with loopwatch.agent("first"):
        pass
    with loopwatch.agent("second"), loopwatch.tool("open"):
        after = functions()
    print(json.dumps(sorted({key[:2] for key, value in before.items() if after.get(key, value) is not value})))
