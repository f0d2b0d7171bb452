"""Saves what this version leaves on disk after a crash, for later versions to open. Run it once for each release:

python -m tests.compatibility.save
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path

import grpc
from sqlalchemy import MetaData, func, select
from werkzeug.test import Client

from loopwatch_core.config import Settings
from loopwatch_processor.common.access import Access
from loopwatch_processor.serve import checkpoint
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.store import Store
from loopwatch_processor.transport.journal import Journal
from loopwatch_processor.web import site
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import ControlStub
from tests.compatibility.sample import SHOP, Shop, a_run, a_run_in_two_parts
from tests.support.postgres import Postgres
from tests.support.serving import eventually
from tests.support.spans import ERROR, batch
from tests.support.webhooks import Receiver

SAVED = Path(__file__).with_name("saved")
_PAST_CLOCK = Path(__file__).with_name("past_clock")
_COMMANDS = (
    *("findings --limit 1000", "evaluations list", "lessons list --all", "quarantine rules"),
    *(f"quarantine list --state {state}" for state in ("pending", "released", "confirmed")),
    *("policy list", "policy history", "policy show prompt@1", "policy show prompt@2"),
    *("incidents", "findings false-alarm"),
)
_ROUTES = ("proposals", "gate/verdicts", "forecast", "summary")
_OF_THE_MACHINE = ("database.digest",)


def settings_of(shop):
    return Settings(data=str(shop.data), database_url=shop.environment.get("LOOPWATCH_DATABASE_URL"))


def replies_of(shop, routes):
    """Those of the API, with no processor running."""
    with Store.open(settings := settings_of(shop)) as store:
        client = Client(site(store, settings, Access()))
        return {route: client.get(f"/api/v1/{route}").json for route in routes}


def rows_in(shop):
    """By table. It opens the store, and so migrates it."""
    with closing(Database.open(settings_of(shop))) as database, database.read() as connection:
        (found := MetaData()).reflect(connection)
        return {name: connection.scalar(select(func.count()).select_from(it)) for name, it in found.tables.items()}


def _begin(shop, stack):
    """Returns the trace of the run that stays open."""
    webhook = stack.enter_context(Receiver())
    shop.environment["LOOPWATCH_NOTIFY"] = webhook.url
    stack.callback(shop.serve().kill)
    shop.live()
    shop.handle_the_incident()
    eventually(lambda: "acknowledged" in webhook.events)
    channel = stack.enter_context(grpc.insecure_channel(shop.processor.grpc))
    watching = ControlStub(channel).watch(pb.WatchRequest(services=[pb.Service(name="shop", environment="production")]))
    stack.callback(watching.cancel)
    first, rest = a_run_in_two_parts("in_checkpoint")
    shop.send(first)
    (shop.folder / "rest_of_open_run.pb").write_bytes(batch(rest, **SHOP, **{"service.version": "2"}).payload)
    return first[0].trace_id


def _crash(shop, open_trace):
    """With one run open in the checkpoint, one stored since then, and one that only the journal holds."""
    eventually(lambda: "error" not in shop.ask("forecast"), 300)
    eventually(lambda: _is_in_checkpoint(shop, open_trace), 300)
    runs = shop.runs_stored()
    shop.send(a_run(ERROR))  # a breaker's window has expired by now
    eventually(lambda: shop.runs_stored() == runs + 1 and rows_in(shop)["breaker_windows"])
    breakers = shop.run("breakers list find_parcel")
    shop.send(a_run(ERROR, "stored_and_in_journal"))
    eventually(lambda: shop.runs_stored() == runs + 2)
    shop.processor.kill()  # at once, or the detector of incidents would take the last rows of its table
    asked = {"routes": replies_of(shop, _ROUTES), "breakers": breakers}
    with closing(Journal(shop.data / "journal")) as journal:
        journal.append(batch(a_run(ERROR, "only_in_journal"), **SHOP))
    traces = {found["trace_id"] for found in shop.run("findings --limit 1000")}
    commands = (*_COMMANDS, *(f"chain {trace_id}" for trace_id in sorted(traces)))
    rows = rows_in(shop)
    assert all(rows.values()), f"Give the sample a row in every table: {rows}"
    expected = {"rows": rows, "commands": {command: shop.run(command) for command in commands}, **asked}
    (shop.folder / "expected.json").write_text(json.dumps(expected, indent=1))


def _is_in_checkpoint(shop, trace_id):
    saved = checkpoint.load(shop.data / "chains.checkpoint")
    return saved is not None and any(chain.trace_id == trace_id for chain in saved.chains)


def _dump(url):
    """As plain SQL, which needs no psql."""
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    dumped = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"(?m)^(?:--|\\|SET ).*\n|^\n", "", dumped)


def _pack(shop, target):
    files = [path for path in shop.data.rglob("*") if path.is_file() and path.name not in _OF_THE_MACHINE]
    files += (path for pattern in ("expected.json", "rest_*", "*.sql") for path in shop.folder.glob(pattern))
    with zipfile.ZipFile(target, "w") as archive:
        for path in sorted(files):
            content = path.read_bytes()
            for private in (tempfile.gettempdir(), str(Path.cwd()), os.uname().nodename):
                assert private.encode() not in content, f"{path.name} holds {private}"
            archive.writestr(zipfile.ZipInfo(str(path.relative_to(shop.folder))), content, zipfile.ZIP_DEFLATED)


def save(target):
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).new_database()
        sqlite, postgres = (Shop(Path(stack.enter_context(tempfile.TemporaryDirectory())), its) for its in (None, url))
        print("It takes a minute or two, as a checkpoint holds only runs that are 30 seconds old.")
        open_traces = {shop: _begin(shop, stack) for shop in (sqlite, postgres)}
        for shop, open_trace in open_traces.items():
            _crash(shop, open_trace)
        (postgres.folder / "dump.sql").write_text(_dump(url))
        target.mkdir(parents=True, exist_ok=True)
        _pack(sqlite, target / "sqlite.zip")
        _pack(postgres, target / "postgres.zip")


def main():
    target = SAVED / version("loopwatch")
    if target.exists():
        return (
            f"{target.name} is saved already. A released version's data never changes; if it is not, delete {target}."
        )
    if not shutil.which("pg_dump"):
        return "It needs PostgreSQL's pg_dump."
    if os.environ.get("PYTHONPATH") != str(_PAST_CLOCK):
        return subprocess.call([sys.executable, "-m", __spec__.name], env=os.environ | {"PYTHONPATH": str(_PAST_CLOCK)})
    save(target)
    print(f"Saved {target}, as of {time.strftime('%Y-%m-%d', time.gmtime(time.time()))}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
