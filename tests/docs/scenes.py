"""What particular blocks need. Each is found by how it starts, so it may move from page to page.

A block that is only output is compared with what its function in OUTPUTS returns. With none there, it is compared with
the output of the block before it.
"""

import json
import shutil
import time

import urllib3

import loopwatch
from benchmarks import forecast
from loopwatch_core.config import Settings
from loopwatch_processor.store.database import Database
from tests.docs.manual import ROOT
from tests.processor.learning.forecast.samples import add_history
from tests.support.fleet import tool_span
from tests.support.serving import eventually
from tests.support.spans import ERROR, GOOD, batch

BEFORE, OUTPUTS = {}, {}
# Their figures come from a history that the test does not rebuild, so only their words are compared.
OTHER_FIGURES = ("Accepted: ", "SERVICE  ", "fleet breaker ", "FDB-003  get_weather", "$ loopwatch forecast")


def _registers(table, *starts):
    def register(function):
        table.update(dict.fromkeys(starts, function))
        return function

    return register


def before(*starts):
    return _registers(BEFORE, *starts)


def output(*starts):
    return _registers(OUTPUTS, *starts)


def find(table, block):
    return next((scene for start, scene in table.items() if block.text.lstrip().startswith(start)), None)


@output("before      after")
def the_demo(reader):
    return reader.world.demo_output


@before("cd examples/tutorial")
def the_tutorials_files(reader):
    shutil.copytree(ROOT / "examples/tutorial", reader.folder, dirs_exist_ok=True)
    reader.waits_for_findings = False


@before("$ loopwatch incidents\nid ")
def the_tutorials_incident(reader):
    eventually(lambda: [each["runs"] for each in reader.json("loopwatch incidents")] == [10])
    (incident,) = reader.json("loopwatch incidents")
    reader.placeholders[r"(?<=incidents show )\w+"] = incident["id"][:4]
    reader.placeholders[r"(?<=chain )\w+"] = incident["first_trace_id"][:6]


@before("$ loopwatch findings --code FDB-001 --limit 1")
def the_tutorials_honest_run(reader):
    def failures():
        return reader.json("loopwatch findings --code FDB-001")

    eventually(lambda: len(failures()) == 11)
    reader.placeholders[r"(?<=chain )\w+"] = failures()[0]["trace_id"][:6]


@before("$ loopwatch incidents --state resolved")
def the_tutorials_recovery(reader):
    """It takes as long as the fault lasted."""
    eventually(lambda: " resolved" in reader.processor.log, seconds=360)
    eventually(lambda: reader.json("loopwatch incidents --state resolved"))


@output("Worse")
def the_demos_faults(reader):
    return reader.type("loopwatch diff --baseline-version healthy --candidate-version faulty")


@before("$ loopwatch chain 6ccb24")
def a_misrouted_run(reader):
    findings = reader.json("loopwatch findings --version faulty --limit 1000")
    others = {each["trace_id"] for each in findings if each["code"] not in ("FDB-006", "FDB-002")}
    trace = next(each["trace_id"] for each in findings if each["code"] == "FDB-006" and each["trace_id"] not in others)
    reader.placeholders[r"(?<=chain )\w+"] = trace[:6]


@before("loopwatch findings --data loopwatch-data\nloopwatch drill")
def a_stripped_failure(reader):
    reader.placeholders[r"(?<=--as-test )\w+"] = reader.json("loopwatch findings --code FDB-008")[0]["trace_id"][:8]


@before("loopwatch quarantine release")
def two_pending_items(reader):
    first, second, *_ = items(reader.json("loopwatch quarantine list"))
    reader.placeholders[r"(?<=release )\w+ \w+"] = f"{first['id'][:6]} {second['id'][:6]}"


def items(answer):
    return answer["items"] if isinstance(answer, dict) else answer


@before("loopwatch reflect")
def a_proposal(reader):
    reader.placeholders[r"(?<=--proposal )ID"] = reader.json("loopwatch reflect")["proposals"][0]["id"]


@before('loopwatch lessons add "')
def three_lessons(reader):
    for action in ("confirm", "overturn", "approve"):
        text = f"One to {action}."
        reader.type(f'loopwatch lessons add "{text}" --project shop --kind inference --source tests')
        (lesson,) = (each for each in items(reader.json("loopwatch lessons list")) if each["text"] == text)
        reader.placeholders[rf"(?<={action} )ID"] = lesson["id"]


@output("Lessons:")
def a_lesson_and_a_failure(reader):
    served = reader.world.folder / "served"
    reader.address("4317")
    reader.type(
        f'loopwatch lessons add "Order ids start with A." --project shop --kind fact --source x --data {served}'
    )
    return reader.python(f"""
import os, time, loopwatch
os.environ["OTEL_SERVICE_NAME"] = "shop"
with loopwatch.agent("support", conversation="c-17"):
    with loopwatch.tool("find_parcel") as step:
        step.returned({ERROR!r})
    while "Order" not in (text := loopwatch.lessons("my order", wait=True)):
        time.sleep(0.05)
    print(text)
""")


@before("loopwatch gate --baseline before.csv")
def two_evaluated_policies(reader):
    for version, file in enumerate(("before.csv", "after.csv"), 1):
        reader.type(f"loopwatch evaluations import {file} --name truthful --service shop --policy prompt@{version}")


@output("Accepted: ")
def a_verdict(reader):
    return reader.type("loopwatch gate --baseline before.csv --candidate after.csv --no-record")


@before("loopwatch evaluate traces.jsonl --cases cases.yaml\n")
def a_baseline(reader):
    """The gate needs several cases that got better."""
    reader.placeholders["--baseline baseline.jsonl"] = "--no-worse --baseline baseline.jsonl"
    reader.type("loopwatch evaluate traces.jsonl --cases cases.yaml --format jsonl > baseline.jsonl")


@before("$ loopwatch drill -- python app.py")
def a_careless_agent(reader):
    shutil.copy(reader.folder / "careless.py", reader.folder / "app.py")


@before("def test_")
def a_careful_agent(reader):
    shutil.copy(reader.files / "app.py", reader.folder)


@before("$ loopwatch forecast")
def a_month_of_history(reader):
    now = 1_764_000_000 * 10**9  # fixed, since the hour of the day is one of the model's features
    simulated = forecast.simulate(forecast.Scenario(lag=(5, 8)), seed=100)
    database = Database.open(Settings(data=str(reader.folder / "loopwatch-data")))
    add_history(database, simulated.history, now)
    database.close()
    reader.placeholders["forecast$"] = f"forecast --at {now // 10**9}"


@output("SERVICE  ")
def two_open_breakers(reader):
    timeout = json.dumps({"status": "error", "message": "the carrier timed out"})
    calls = [tool_span(timeout, time.time()) for _ in range(6)] + [tool_span(GOOD, time.time(), name="send_email")]
    payload = batch(calls, **{"deployment.environment.name": "prod"}).payload
    headers = {"Content-Type": "application/x-protobuf"} | reader.as_admin
    assert (
        urllib3.request("POST", f"http://{reader.address('4318')}/v1/traces", body=payload, headers=headers).status
        == 200
    )
    eventually(lambda: "from closed to open" in reader.processor.log)
    reader.type('loopwatch breakers open send_email --service shop --for 30m --reason "it sends twice" --by ada')
    return reader.type("loopwatch breakers list")


@before("loopwatch breakers list [")
def one_of_two_services(reader):
    reader.placeholders |= {r"\bTOOL\b": "find_parcel", "--reason": "--service shop --reason"}


@output("fleet breaker ")
def the_processors_log(reader):
    return reader.processor.log


@before("make fuzz")
def a_saved_input(reader):
    (reader.folder / "input").write_bytes(bytes(64))
    reader.placeholders[r"(?<=--replay )\S+"] = "input"


@output("Reflect on the last attempt")
def the_template(_):
    return loopwatch.REFLECTION_TEMPLATE


@output("/findings?", "/steps/history?")
def the_page(reader):
    path = reader.block.text.strip()
    assert "<html" in reader.type(f'curl -u ada:$LOOPWATCH_ADMIN_TOKEN "localhost:9464{path}"')
    return path


def _findings_of(reader, program, *variables):
    command = " ".join([*variables, "OTEL_TRACES_EXPORTER=console loopwatch run -- python", program, "> spans.json"])
    reader.type(command)
    return "\n".join(
        f"{each['code']} {each['message']}" for each in reader.json("loopwatch analyze spans.json")["findings"]
    )


@output("FDB-006  ")
def a_misrouted_signal(reader):
    return _findings_of(reader, "examples/incidents/misrouted_signal.py", "LOOPWATCH_ROUTES=retriever=router")


@output("FDB-003  ")
def a_swallowed_exception(reader):
    (reader.folder / "weather.py").write_text("""
import json, logging, loopwatch
@loopwatch.tool
def get_weather(city) -> dict:
    try:
        return json.loads("<html>")
    except ValueError:
        logging.exception("bad reply")
with loopwatch.agent("forecaster"):
    get_weather("Oslo")
""")
    return _findings_of(reader, "weather.py", "PYTHONWARNINGS=ignore")


@output('{"status": "failed"')
def the_fourth_call(reader):
    printed = reader.python("""
import json, os, loopwatch
os.environ["LOOPWATCH_MODE"] = "enforce"
@loopwatch.tool
def get_weather(city) -> dict:
    return {"status": "error", "message": "the station timed out"}
with loopwatch.agent("forecaster"):
    print(json.dumps([get_weather("Oslo") for _ in range(4)][-1]))
""")
    return next(line for line in printed.splitlines() if line.startswith("{"))


@output('{"node": ')
def a_probe(reader):
    (reader.folder / "probe.jsonl").write_text(reader.block.text)
    probe, (step,) = json.loads(reader.block.text), reader.json("loopwatch analyze probe.jsonl")["steps"]
    assert (step["name"], step["outcome"], step["reason"]) == (probe["node"], probe["status"], probe["reason"])
    return reader.block.text
