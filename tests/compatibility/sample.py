"""A made-up shop that uses every part of a real processor, through its ports and its commands."""

import io
import json
import os
import shlex
import time
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import urllib3

from loopwatch_core import attributes as ours
from loopwatch_processor.cli import main
from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.support.serving import eventually, send
from tests.support.spans import ADMISSION, ERROR, GOOD, INVENTION, Trace, request
from tests.support.stores import blocked_run

SHOP = {"service": "shop", "deployment.environment.name": "production"}
# The longest that the settings admit, which is 31 years.
NOTHING_EXPIRES = {f"LOOPWATCH_{name}": str(10**9) for name in ("RETENTION", "LESSON_HALF_LIFE", "POLICY_EXPIRY")}
_SIGNED = "--by operator --reason 'a sample'"
_FAILING_RUNS = 8
_GOOD_RUNS = 22


class Shop:
    """Its store is in `folder`/data, unless there is a URL."""

    def __init__(self, folder, database_url=None):
        self.folder, self.data = folder, folder / "data"
        self.environment = {"LOOPWATCH_DATA": str(self.data), "LOOPWATCH_REVIEW_SURPRISES": "true", **NOTHING_EXPIRES}
        self.environment["LOOPWATCH_TOOLS"] = '{"find_parcel": {"failed_if": "^Error"}}'  # so that breakers count it
        self.environment |= {"LOOPWATCH_DATABASE_URL": database_url} if database_url else {}
        self.processor = None
        self.printed = []  # each command, with its JSON

    def serve(self):
        self.processor = ChildProcessor(self.folder, environment=self.environment)
        return self.processor

    def run(self, command, status=0):
        """`{}` in the command stands for the shop's folder."""
        words = [word.replace("{}", str(self.folder)) for word in shlex.split(command)]
        reach = {"LOOPWATCH_ENDPOINT": self.processor.grpc} if self.processor and words[0] == "breakers" else {}
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        environment = clean_environment() | self.environment | reach
        with mock.patch.dict(os.environ, environment, clear=True), redirect_stdout(out), redirect_stderr(err):
            exited = main([*words, "--format", "json"])
        assert exited == status, f"loopwatch {command}: {err.getvalue()}"
        self.printed.append((command, reply := json.loads(out.buffer.getvalue())))
        return reply

    def ask(self, route, method="GET", body=None):
        return urllib3.request(method, f"{self.processor.web}/api/v1/{route}", json=body, timeout=60).json()

    def send(self, spans, version="2", **options):
        send(self.processor, spans, **SHOP, **{"service.version": version}, **options)

    def runs_stored(self):
        return sum(self.ask("summary?service=shop")["runs"].values())

    def live(self):
        """Traffic, and then what people do about it."""
        self._take_traffic()
        self._review()
        self._change_the_prompt(self._learn())
        self.run(f"breakers open find_parcel --for 1m {_SIGNED}")
        self.run(f"breakers reset find_parcel {_SIGNED}")
        self.run(f"breakers disable find_parcel {_SIGNED}")

    def handle_the_incident(self):
        self.run(f"incidents acknowledge {self.ask('incidents')['items'][0]['id']} {_SIGNED}")
        self.run(f"findings false-alarm FDB-009 --tool rare_tool {_SIGNED}")
        self.run(f"findings erase '{self.run('findings --tool find_parcel')[0]['conversation']}'")

    def _take_traffic(self):
        good, failing = [a_run(GOOD) for _ in range(_GOOD_RUNS)], [a_run(ERROR) for _ in range(_FAILING_RUNS)]
        blocked = [recent(blocked_run("card_filter", f"Refund {number} goes to the card.")) for number in range(3)]
        sent = [("1", good, "tests"), ("2", [*failing, a_run(ERROR, "rare_tool")], "tests"), ("2", blocked, ours.SCOPE)]
        for version, runs, scope in sent:
            self.send([span for spans in runs for span in spans], version, scope=scope)
        eventually(lambda: self.runs_stored() == len(good) + len(failing) + 1)
        eventually(lambda: len(self.ask("quarantine?kind=blocked")["items"]) == len(blocked))
        eventually(lambda: self.ask("incidents")["items"])
        for name, version, runs in (("good", "1", good), ("failing", "2", failing)):
            spans = [span for spans in runs for span in spans]
            sent = request(spans, **SHOP, **{"service.version": version})
            (self.folder / f"{name}.pb").write_bytes(sent.SerializeToString())

    def _review(self):
        released, confirmed, _ = (item["id"] for item in self.run("quarantine list --kind blocked"))
        self.run(f"quarantine release {released} {_SIGNED}")
        self.run(f"quarantine confirm {confirmed} {_SIGNED}")

    def _learn(self):
        (self.folder / "golden.yaml").write_text("version: 1\nexamples:\n- {verdict: good, step: another_tool}\n")
        proposal = self.run("reflect --by-signature --golden-set {}/golden.yaml")["proposals"][0]["id"]
        self.run(f"lessons add --proposal {proposal} {_SIGNED}")
        for action in ("confirm", "approve", "overturn"):
            lesson = self.run(f"lessons add 'A lesson to {action}.' --project shop {_SIGNED}")["id"]
            self.run(f"lessons {action} {lesson} {_SIGNED}")
        return proposal

    def _change_the_prompt(self, proposal):
        for name, fixed in (("before", 2), ("after", 10)):
            rows = (f"case {n},{int(n < fixed)},{run},{n == 0},easy,{n == 5}" for run in "ab" for n in range(10))
            (self.folder / f"{name}.csv").write_text("\n".join(["case,score,run,golden,difficulty,blind", *rows]))
        self.run("evaluations import {}/after.csv --name refunds --service shop --version 2 --policy prompt@1")
        self.run(f"policy add prompt --service shop --value 'Admit failures.' --answers {proposal} {_SIGNED}")
        sides = "--baseline {}/before.csv --baseline-name before --candidate {}/after.csv --candidate-name prompt@1"
        self.run(f"gate {sides} --service shop --changed prompt --changed model")
        self.run(f"policy promote prompt@1 {_SIGNED}")
        self.run(f"policy add prompt --service shop --value 'Be brief.' {_SIGNED}")
        self.run(f"policy canary prompt@2 {_SIGNED}")
        self.run("policy list")
        self.run(f"policy rollback prompt {_SIGNED}")


def a_run(result, tool="find_parcel"):
    return recent(_begun(result, tool).say(INVENTION).end())


def a_run_in_two_parts(tool):
    """Only with the first can the second show that the agent heard of the failure, and admitted it."""
    agent = _begun(ERROR, tool)
    first = len(agent.trace.spans)
    spans = recent(agent.say(ADMISSION).end())
    return spans[:first], spans[first:]


def recent(spans):
    """The same spans, ending now, a millisecond apart."""
    now, last = time.time_ns(), max(span.end_time_unix_nano for span in spans)
    for span in spans:
        span.start_time_unix_nano = now - (last - span.start_time_unix_nano) // 1000
        span.end_time_unix_nano = now - (last - span.end_time_unix_nano) // 1000
    return spans


def _begun(result, tool):
    trace = Trace()
    agent = trace.agent()
    agent.root.attributes.add(key=ours.POLICY_VERSION).value.string_value = "prompt@default"
    agent.root.attributes.add(key="gen_ai.conversation.id").value.string_value = f"visit {trace.id.hex()[-4:]}"
    score = {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.value": float(result == GOOD)}
    trace.span("gen_ai.evaluation.result", score, agent.root)
    return agent.call(result, tool)
