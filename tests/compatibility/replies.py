"""The part of the public surface that only real output shows: the fields of JSON, and the API's parameters."""

import re
import time
from contextlib import closing

import urllib3

from benchmarks.forecast import Scenario, simulate
from loopwatch_core.config import Settings
from loopwatch_processor.store.database import Database
from loopwatch_processor.web.app import all_routes
from tests.compatibility.sample import Shop
from tests.processor.learning.forecast.samples import add_history
from tests.support.serving import eventually

_KEYED_BY_DATA = ("runs", "noticed", "delivered", "acted_on", "sources")
_TYPES = {str: "text", bool: "boolean", int: "number", float: "number", list: "list", dict: "object"}
# By the time of day, or by how soon the spans arrive.
_SOMETIMES_NULL = (".effects[].value", ".began", ".history[].trace_id", ".needs[].p_value")
_HAVE_ACTIONS = ("breakers", "evaluations", "lessons", "policy", "quarantine")
_READING = (
    "analyze {}/failing.pb {}/damaged.jsonl",
    "analyze {}/good.pb {}/failing.pb",
    "breakers list",
    "diff --baseline-version 1 --candidate-version 2",
    "drill --fault tool-error",
    "evaluate {}/failing.pb --cases {}/cases.yaml",
    "evaluations list",
    "forecast",
    "lessons list --all",
    "policy history",
    "policy show prompt@1",
    "quarantine list --state released",
    "quarantine rules",
)
_QUERIES = {"diff": "baseline_version=1&candidate_version=2", "lessons": "service=shop&environment=production"}


def sections(folder):
    import lightgbm  # noqa: F401  Without it, the back-test's fields would seem to be gone.

    shop = Shop(folder)
    with closing(Database.open(Settings(data=str(shop.data)))) as database:  # so that the forecast has a back-test
        add_history(database, simulate(Scenario(5), seed=0, hours=11 * 24).history, time.time_ns(), "another")
    with shop.serve():
        shop.live()
        trace_id = shop.run("findings --code FDB-007")[0]["trace_id"]
        item_id = shop.run("quarantine list --kind blocked")[0]["id"]
        api = set(_of_the_api(shop, trace_id, item_id))
        (folder / "damaged.jsonl").write_text('{"resourceSpans": [\n')
        failing = shop.run("findings --code FDB-009 --tool find_parcel")[0]["trace_id"]
        case = f"case: parcel\ntrace_id: '{failing}'\ninput: Where is it?\ndifficulty: easy\ncalls: [find_parcel, pay]"
        (folder / "cases.yaml").write_text(case)
        for command in (*_READING, f"chain {trace_id}", f"chain {failing}", f"quarantine show {item_id}"):
            shop.run(command)
    return {"JSON of the commands": _described((_name(command), reply) for command, reply in shop.printed), "API": api}


def _of_the_api(shop, trace_id, item_id):
    eventually(lambda: "error" not in shop.ask("forecast"))
    replies = [("an error", shop.ask("nothing"))]
    for verb in ("release", "confirm"):
        item = item_id if verb == "release" else shop.ask("quarantine?kind=surprise")["items"][0]["id"]
        decided = shop.ask(f"quarantine/{item}/{verb}", "POST", {"who": "operator", "why": "a sample"})
        replies.append((f"POST quarantine/ID/{verb} with who and why", decided))
    for route in all_routes():
        if route.method == "GET" and route.path.startswith("/api/v1/") and "<incident_id>" not in route.path:
            path = route.path.removeprefix("/api/v1/")
            name, asked = re.sub("<.*>", "ID", path), path.replace("<trace_id>", trace_id).replace("<item_id>", item_id)
            replies.append((name, reply := shop.ask(f"{asked}?{_QUERIES.get(path, '')}")))
            assert "error" not in reply, (path, reply)
            known = shop.ask(f"{asked}?unknown=1")["error"].partition("They are: ")[2].rstrip(".").split(", ")
            yield from (f"{name}?{parameter}" for parameter in known if parameter != "none")
    yield from _described(replies)
    for path in ("/metrics", "/healthz", "/readyz"):
        yield f"{path} answers {urllib3.request('GET', shop.processor.web + path, timeout=60).status}"


def _name(command):
    words = command.split()
    return " ".join(words[: 2 if words[0] in _HAVE_ACTIONS else 1])


def _described(replies):
    """Each field with its type, unless it was only ever null. A list or an object is known by what it holds."""
    seen = {(f"{name}: {path}", type(value)) for name, reply in replies for path, value in _fields("", reply)}
    holders = {field[: step.start()] for field, _ in seen for step in re.finditer(r"[.\[]", field)}
    seen = {(field, kind) for field, kind in seen if field not in holders}
    typed = {(field, _TYPES[kind]) for field, kind in seen if kind in _TYPES and not field.endswith(_SOMETIMES_NULL)}
    untyped = {field for field, _ in seen} - {field for field, _ in typed}
    return untyped | {f"{field} is {kind}" for field, kind in typed}


def _fields(path, value):
    yield path, value
    if isinstance(value, dict):
        is_keyed_by_data = path.rpartition(".")[2] in _KEYED_BY_DATA
        for key, inner in value.items():
            yield from _fields(f"{path}.{'*' if is_keyed_by_data else key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(f"{path}[]", inner)
