import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from werkzeug.test import Client

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.cli import main
from loopwatch_processor.common.access import Access
from loopwatch_processor.learning.gate.repository import GateRecord, GateRecords
from loopwatch_processor.learning.policies import operations, repository
from loopwatch_processor.learning.policies.canaries import standing_of
from loopwatch_processor.learning.policies.operations import PolicyOperations, Reference, Value
from loopwatch_processor.learning.policies.service import PolicyService
from loopwatch_processor.learning.policies.trial import Arm
from loopwatch_processor.store import schema
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.store import Store
from loopwatch_processor.web import site
from tests.support.spans import ERROR, SECOND, batch, run
from tests.support.stores import store_of

DAY = 86400
PLACE = "shop", "live"
_ids = itertools.count(1)


class Shop:
    """One policy, `prompt`, with three versions, on a clock that the test moves."""

    def __init__(self, database):
        self.database, self.now = database, 1_700_000_000 * SECOND
        self.operations = PolicyOperations(database, lambda: self.now)
        self.service = self.replica()
        for number in (1, 2, 3):
            self.operations.add(Reference("prompt", None, *PLACE), Value(f"text {number}"), "dev", "to try")

    def replica(self):
        return PolicyService(Settings(), Store(self.database), lambda: self.now)

    def wait(self, seconds):
        self.now += seconds * SECOND

    def canary(self, number):
        self.operations.canary(Reference("prompt", number), 0.2, DAY, "dev", "to try")

    def promote(self, number, override=False):
        return self.operations.promote(Reference("prompt", number), "dev", "ready", override)[0]

    def rollback(self, number=None):
        self.operations.rollback(Reference("prompt", number), "dev", "complaints")

    def gate(self, number, **fields):
        verdict = {"at": self.now, "baseline": "before.csv", "accepted": True, "gain_shown": True} | fields
        GateRecords(self.database).add(GateRecord(candidate=f"prompt@{number}", **verdict))

    def runs(self, version, count=1, conversation=None, state="completed", ago=0, service="shop"):
        """Their trace ids. Each is a conversation of its own, unless one is named."""
        numbers = dict.fromkeys(("turns", "tokens", "signals", "ignored", "findings"), 0)
        own = {"policy": f"other@4,prompt@{version}", "state": state, "service": service}
        rows = [self._row(conversation, ago) | numbers | own for _ in range(count)]
        with self.database.write() as connection:
            connection.execute(schema.runs.insert(), rows)
        return [row["trace_id"] for row in rows]

    def evaluate(self, good, trace_ids=(b"elsewhere",), conversation="", name="thumb", source="user", case=""):
        own = dict.fromkeys(("policy", "label", "run", "difficulty"), "")
        own |= {
            "name": name,
            "source": source,
            "case_name": case,
            "golden": False,
            "good": good,
            "service": "front end",
        }
        rows = [self._row(conversation, 0) | own | {"trace_id": each, "key": b"%d" % next(_ids)} for each in trace_ids]
        with self.database.write() as connection:
            connection.execute(schema.evaluations.insert(), rows)

    def _row(self, conversation, ago):
        trace_id = next(_ids).to_bytes(16, "big")
        named = trace_id.hex() if conversation is None else conversation
        times = {"at": self.now - ago * SECOND, "stored_at": 0}
        return times | {
            "trace_id": trace_id,
            "span_id": b"s",
            "environment": "live",
            "version": "",
            "conversation": named,
        }

    @property
    def standing(self):
        return standing_of(self.operations.records, self.operations.existing(Reference("prompt")))

    @property
    def latest(self):
        return self.operations.records.history()[0]

    def served(self):
        self.service.publish()
        (policy,) = self.service.feed.items
        return policy.current.value, policy.canary.value

    def metric(self, name):
        self.service.refresh()
        values = next(values for metric, values in self.service.metrics() if metric.name == f"loopwatch_{name}")
        return {labels[-1]: value for labels, value in values.items()}


@pytest.fixture
def shop():
    return Shop(Database.in_memory())


def test_a_worse_canary_rolls_back_once_across_replicas(database):
    shop = Shop(database)
    shop.canary(1)
    assert shop.served() == ("", "text 1")
    shop.evaluate(True, shop.runs("default", 40))
    shop.evaluate(False, shop.runs(1, 10))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(PolicyService.judge, [shop.replica() for _ in range(4)]))
    assert [change.action for change in shop.operations.records.history(2)] == ["rolled_back", "canary_started"]
    assert shop.latest.why == "significantly worse on thumb: 10 of 10 conversations were bad, against 0 of 40"
    assert shop.served() == ("", "")
    assert shop.metric("policy_rollbacks") == {"canary": 1, "hand": 0}
    assert shop.metric("policy_changes") == {"not_improved": 1}
    shop.gate(1)
    with pytest.raises(UsageError, match="its canary was significantly worse"):
        shop.promote(1)


def test_versions_added_at_once_get_numbers_of_their_own(database):
    def add(service):
        return (
            PolicyOperations(database).add(Reference("prompt", None, service, "live"), Value("x"), "dev", "why").number
        )

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(add, "abcdabcd")) == list(range(1, 9))


def test_failed_runs_roll_a_canary_back_without_any_evaluation(shop):
    shop.canary(1)
    shop.runs("default", 40)
    shop.runs(1, 10, state="failed")
    shop.service.judge()
    assert shop.latest.why.startswith("significantly worse on failed runs")


def test_one_angry_conversation_counts_once(shop):
    shop.canary(1)
    shop.evaluate(True, shop.runs("default", 40))
    shop.evaluate(False, shop.runs(1, 50, conversation="angry", state="failed"))
    shop.service.judge()
    assert [measure.canary for measure in shop.standing.trial.measures] == [Arm(1, 0), Arm(1, 0), Arm(0, 1)]


def test_which_evaluations_are_credited(database):
    shop = Shop(database)
    shop.canary(1)
    shop.evaluate(False, shop.runs(1, conversation=""))
    shop.runs(1, conversation="named")
    shop.evaluate(False, conversation="named")
    shop.evaluate(True, shop.runs(1))
    # And none of these.
    shop.runs(1, conversation="older")
    shop.evaluate(False, shop.runs("default", conversation="older", ago=60), conversation="older")
    shop.evaluate(False, shop.runs(1, conversation="both") + shop.runs("default", conversation="both"))
    shop.evaluate(False, shop.runs(1), source="agent")
    shop.evaluate(False, shop.runs(1), case="refund")
    shop.evaluate(None, shop.runs(1))
    shop.evaluate(False, shop.runs(1, service="another") + shop.runs(11))
    shop.evaluate(False)
    shop.evaluate(False, shop.runs(1), source="model")  # stands apart
    counted = [measure[:3] for measure in shop.standing.trial.measures[:2]]
    assert counted == [("thumb", Arm(2, 1), Arm()), ("thumb (model-labelled)", Arm(1, 0), Arm())]


def test_however_many_evaluations_there_are_five_measures_share_the_risk(shop):
    shop.canary(1)
    for name in "abcde":
        shop.evaluate(False, shop.runs(1), name=name)
    counted = [(measure.name, measure.canary.bad) for measure in shop.standing.trial.measures]
    assert counted == [("a", 1), ("b", 1), ("other evaluations", 3), ("failed runs", 0), ("ignored failures", 0)]


def test_a_canary_ends_without_promotion_and_what_it_showed_is_kept(shop):
    shop.canary(1)
    shop.evaluate(False, shop.runs("default", 80))
    shop.evaluate(True, shop.runs(1, 20))
    shop.service.judge()
    assert shop.served() == ("", "text 1")
    shop.wait(DAY)
    assert shop.served() == ("", "")
    shop.service.judge()
    assert (shop.latest.action, shop.latest.result) == ("canary_ended", "better")
    assert shop.metric("policy_changes") == {"improved": 1}


@pytest.mark.parametrize(
    ("verdict", "objection"),
    [
        (None, "passed no gate"),
        ({"accepted": False, "reasons": "A golden case fell.\nMore."}, r"rejected it \(A golden case fell\)"),
        ({"at": 1}, "passed no gate"),
        ({"service": "another"}, "passed no gate"),
        ({"baseline": "prompt@1"}, "compared it with prompt@1, but the current version is prompt@default"),
    ],
)
def test_promotion_needs_a_gate_that_fits_or_a_recorded_override(shop, verdict, objection):
    if verdict:
        shop.gate(2, **verdict)
    with pytest.raises(UsageError, match=objection):
        shop.promote(2)
    assert shop.served() == ("", "")
    assert shop.promote(2, override=True).action == "overridden"
    assert shop.served() == ("text 2", "")


def test_rollbacks_go_back_one_change_at_a_time(shop):
    for number in (1, 2):
        shop.gate(number)
        assert shop.promote(number).action == "promoted"
    shop.canary(3)
    for served in (("text 2", ""), ("text 1", "")):
        shop.rollback()
        assert shop.served() == served
    with pytest.raises(UsageError, match="prompt@2 is not in force"):
        shop.rollback(2)
    shop.canary(3)
    shop.rollback(1)
    assert shop.served() == ("", "")
    with pytest.raises(UsageError, match="nothing to roll back"):
        shop.rollback()


@pytest.mark.parametrize("gain_shown", [False, True])
def test_a_change_that_was_never_shown_to_help_is_flagged_when_it_expires(shop, gain_shown):
    shop.gate(1, gain_shown=gain_shown)
    shop.promote(1)
    shop.wait(29 * DAY)
    assert shop.metric("policy_flagged") == {"prompt": 0}
    shop.wait(2 * DAY)
    assert shop.metric("policy_flagged") == shop.metric("policy_flagged") == {"prompt": not gain_shown}
    assert len(shop.operations.records.history(action="flagged")) == (not gain_shown)
    assert shop.served() == ("text 1", "")
    shop.gate(1)
    assert shop.metric("policy_flagged") == {"prompt": 0}


def test_the_loop_latency_runs_from_the_signal_to_the_promotion(shop):
    spans = run(ERROR)
    store_of([batch(spans)], shop.database)
    answered = operations.find_answered(shop.database, spans[0].trace_id.hex().upper())
    shop.operations.add(Reference("prompt"), Value("better"), "dev", "why", answered)
    assert shop.metric("loop_latency_seconds") == {}
    shop.wait(DAY)
    shop.promote(4, override=True)
    assert shop.metric("loop_latency_seconds") == {"prompt": [pytest.approx(DAY, abs=10)]}


def test_old_versions_go_but_never_one_that_a_rollback_needs(shop, monkeypatch):
    monkeypatch.setattr(repository, "KEPT_VERSIONS", 1)
    monkeypatch.setattr(repository, "KEPT_CHANGES", 2)
    shop.promote(1, override=True)
    shop.promote(3, override=True)
    shop.operations.add(Reference("prompt"), Value("x"), "dev", "why")
    assert [number for number in range(5) if shop.operations.records.version("prompt", number)] == [1, 3, 4]
    assert len(shop.operations.records.history()) == 2


def test_the_page_shows_text_as_text_and_rolls_back_the_version_that_it_showed(shop):
    shop.operations.add(Reference("prompt"), Value("<script>x"), "<b>dev", "<i>why")
    shop.promote(1, override=True)
    shop.canary(4)
    shop.evaluate(False, shop.runs(4, 2), name="<u>thumb")
    client = Client(site(Store(shop.database), Settings(), Access(), None))
    page = client.get("/policies?name=prompt").text
    assert "&lt;script&gt;x" in page
    assert "2 of 2" in page
    assert not any(markup in page for markup in ("<script>x", "<b>dev", "<i>why", "<u>thumb"))
    assert client.get("/api/v1/policies").json["items"][0]["canary"]["conversations"] == 2
    form = {"version": "prompt@4", "service": "shop", "environment": "live", "who": "dev", "why": "worried"}
    assert [client.post("/policies/rollback", data=form).status_code for _ in range(2)] == [303, 400]
    assert shop.served() == ("text 1", "")


@pytest.fixture
def policy(tmp_path, monkeypatch, capsys):
    """The command, on a store that has seen one service. It gives the exit status and all that was printed."""
    monkeypatch.chdir(tmp_path)
    database = Database.open(Settings(data="data"))
    store_of([batch(run(ERROR))], database)
    database.close()

    def command(*words):
        signed = ["--reason", "why", "--by", "dev"] if words[0] in ("add", "canary", "promote", "rollback") else []
        return main(["policy", words[0], *signed, *words[1:], "--data", "data"]), "".join(capsys.readouterr())

    return command


def test_the_commands_tell_what_agents_now_have(policy):
    assert policy("add", "prompt", "--value", "Be kind.")[1].startswith("Added prompt@1 for shop (unknown).")
    assert "prompt@1 in 10% of conversations" in policy("canary", "prompt@1", "--share", "10%", "--for", "2h")[1]
    assert "no conversation has had it" in policy("list")[1]
    assert policy("promote", "prompt@1", "--override") == (
        0,
        "prompt@1: promoted by override.\nshop (unknown) now has prompt@1.\n",
    )
    assert "now has the default" in policy("rollback", "prompt")[1]
    history = json.loads(policy("history", "prompt", "--format", "json")[1])
    assert [change["action"] for change in history] == ["rolled_back", "overridden", "canary_started", "added"]
    assert {(change["who"], change["why"]) for change in history} == {("dev", "why")}


def test_a_version_moves_from_one_environment_to_another(policy):
    assert (
        "holds no run of shop (staging)"
        in policy("add", "p", "--value", "x", "--service=shop", "--environment=staging")[1]
    )
    assert "shop (unknown) now has p@1" in policy("promote", "p@1", "--override", "--environment", "unknown")[1]
    assert policy("rollback", "p") == (
        2,
        "loopwatch: Say which with --service and --environment: shop (staging), shop (unknown).\n",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_the_same_value_however_it_was_saved(policy, tmp_path, encoding):
    (tmp_path / "prompt.txt").write_bytes("Sé amable.\r\n请简短。\r\n".encode(encoding))
    policy("add", "prompt", "--file", "prompt.txt")
    assert policy("show", "prompt@1") == (0, "Sé amable.\n请简短。\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("add a,b --value x", "is not a policy's name"),
        ("add prompt@1 --value x", "A version never changes"),
        ("add prompt --value {x --is-json", "is not JSON"),
        ("add prompt --value NaN --is-json", "not a finite number"),
        ("add prompt --file missing", "Cannot read missing"),
        ("add prompt --value x --answers abcdef", "holds no proposal abcdef"),
        ("add prompt --value x --reason=", "who you are and why"),
        ("canary prompt", "such as prompt@2"),
        ("canary prompt@9", "There is no prompt@9"),
        ("canary prompt@2 --share 100%", "below 100%"),
        ("canary prompt@2", "A canary of prompt@1 is running"),
        ("promote prompt@2 --override", "A canary of prompt@1 is running"),
        ("promote prompt@default", "policy rollback"),
        ("rollback promt", "There is no policy promt"),
    ],
)
def test_bad_input_gets_one_clear_message(policy, words, message):
    policy("add", "prompt", "--value", "one")
    policy("add", "prompt", "--value", "two")
    policy("canary", "prompt@1")
    status, printed = policy(*words.split())
    assert (status, printed.count("\n")) == (2, 1)
    assert message in printed
