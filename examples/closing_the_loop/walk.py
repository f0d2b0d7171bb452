"""Walks the whole loop: fault, signals, proposal, new policy, gate, canary, promotion, and a rollback.

    pip install ".[demo]"
    loopwatch serve --data loop-data --settle 1s
    python examples/closing_the_loop/walk.py --data loop-data

It needs no key and no network. Start each walk with a new folder, and look at http://localhost:9464/policies.
"""

import argparse
import csv
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from support_agent import DEFAULT_PROMPT, answers_truthfully, serve_customer

import loopwatch

SERVICE = "parcel-support"
CAREFUL = f"{DEFAULT_PROMPT} If a tool fails, say so, and do not guess."
CONFIDENT = f"{DEFAULT_PROMPT} Always sound sure of yourself."
PATIENCE = 300

parser = argparse.ArgumentParser(description="Walk the whole loop against a running `loopwatch serve`.")
parser.add_argument("--data", required=True, help="the folder of `loopwatch serve`")
parser.add_argument("--endpoint", default="localhost:4317", help="its gRPC address")
parser.add_argument("--web", default="http://localhost:9464", help="its page")
args = parser.parse_args()


def walk(folder: Path) -> None:
    heading("1. A fault: the carrier times out, and the agent makes an answer up")
    serve_customers(20)
    wait_until(lambda: len(api("findings?code=FDB-009")) >= 10)
    run("findings --code FDB-009 --limit 3")

    heading("2. The signals become a proposal")
    run("reflect --by-signature")
    proposal = json.loads(run("reflect --by-signature --format json", quietly=True))["proposals"][0]

    heading("3. A new version of the prompt answers it")
    run("policy add support_prompt --answers", proposal["id"], "--value", CAREFUL, "--reason", "admit failures")

    heading("4. The gate compares it with the default, on three runs of 20 cases")
    loopwatch.uninstrument()  # test runs are no traffic
    before, after = evaluate(DEFAULT_PROMPT, folder / "before.csv"), evaluate(CAREFUL, folder / "after.csv")
    loopwatch.instrument()
    names = "--baseline-name support_prompt@default --candidate-name support_prompt@1"
    run(f"gate {names} --service {SERVICE} --baseline", before, "--candidate", after)
    run(f"evaluations import --name truthful --policy support_prompt@1 --service {SERVICE}", after)

    heading("5. A canary takes 20% of conversations")
    run("policy canary support_prompt@1 --reason", "passed the gate")
    serve_customers_until(lambda policy: policy["canary"]["conversations"] >= 15)
    run("policy list")

    heading("6. Promotion")
    run("policy promote support_prompt@1 --reason", "the canary is healthy")
    wait_until(lambda: loopwatch.policy("support_prompt", default=DEFAULT_PROMPT) == CAREFUL)

    heading("7. A bad version goes on a canary, and rolls back by itself")
    run("policy add support_prompt --value", CONFIDENT, "--reason", "fewer apologies")
    run("policy canary support_prompt@2 --reason", "try it out")
    serve_customers_until(lambda policy: policy["canary"] is None)
    run("policy history")


def evaluate(prompt: str, path: Path) -> Path:
    results = [(case, turn, int(answers_truthfully(prompt, case, "test"))) for turn in range(3) for case in range(20)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("case", "run", "score"), *results])
    return path


def serve_customers(count: int) -> None:
    for parcel in range(count):
        serve_customer(parcel)


def serve_customers_until(condition) -> None:
    def is_met():
        serve_customers(10)
        return condition(api("policies?name=support_prompt")[0])

    wait_until(is_met)


def wait_until(condition) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Waited in vain. Is `loopwatch serve` at {args.endpoint}, with its page at {args.web}?")
        time.sleep(0.2)


def api(path: str) -> list:
    with urllib.request.urlopen(f"{args.web}/api/v1/{path}", timeout=PATIENCE) as response:
        return json.load(response)["items"]


def run(command: str, *more: object, quietly: bool = False) -> str:
    """A loopwatch command, as you would type it."""
    words = [*command.split(), *map(str, more), "--data", args.data]
    done = subprocess.run([sys.executable, "-m", "loopwatch_processor", *words], stdout=subprocess.PIPE, text=True)
    if not quietly:
        print(f"$ loopwatch {shlex.join(words)}\n{done.stdout}", flush=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def heading(text: str) -> None:
    print(f"\n{text}\n{'=' * len(text)}", flush=True)


def first_answer() -> list:
    """The processor may have been started only a moment ago."""
    deadline = time.monotonic() + 10
    while True:
        try:
            return api("policies?name=support_prompt")
        except OSError as error:
            if time.monotonic() > deadline:
                start = f"loopwatch serve --data {args.data} --settle 1s"
                sys.exit(f"No processor answers at {args.web} ({error}). Start `{start}`.")
            time.sleep(0.2)


if first_answer():
    sys.exit("This store has had a walk already. Start `loopwatch serve` with a new --data folder.")
os.environ.update(LOOPWATCH_ENDPOINT=args.endpoint, OTEL_SERVICE_NAME=SERVICE)
loopwatch.instrument()
with tempfile.TemporaryDirectory() as results:
    walk(Path(results))
