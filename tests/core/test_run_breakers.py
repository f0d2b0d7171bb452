import itertools

import pytest

from loopwatch_core.breakers.invocation import TRIAL_AFTER
from loopwatch_core.breakers.run import MAX_INVOCATIONS, RunBreakers
from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.arguments import arguments_of_value
from loopwatch_core.model.prompts import PromptBuilder, Reply, ToolRequest
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import read_value
from loopwatch_core.outcome.verdicts import BREAKER_OPEN, OK, judge

DOWN = {"error": "the request timed out"}
UNCLEAR = {"error": "something odd"}
REFUSED = {"error": "invalid date"}
ROOT = b"root"
HITS = "The handbook covers holidays, sick leave, travel expenses, remote work and the office dog policy."


class Run:
    """Feeds breakers as an agent does. With `observing`, a call that meets one runs all the same."""

    def __init__(self, observing=False, **settings):
        self.breakers, self.rules, self.observing = RunBreakers(), Settings(**settings).rules, observing
        self.findings, self.causes, self.now = [], [], 0
        self._ids = itertools.count()

    @property
    def codes(self):
        return [finding.code for finding in self.findings]

    def call(self, name, result, invocation=ROOT, kind="tool", key="", start=None, **arguments):
        """Whether it got through."""
        step = self._step(kind, name, invocation, arguments=arguments_of_value(arguments), breaker_key=key)
        step.start, step.result = start or step.start, read_value(result)
        step.verdict = judge(kind, name, step.result, None, ToolRule())
        return self._feed(step)

    def model(self, *messages, asks=True, tokens=0, invocation=ROOT):
        prompt = PromptBuilder()
        for role, text in messages or [("user", "Hello")]:
            if role == "tool":
                prompt.result("", "", text)
            else:
                prompt.assistant(text) if role == "assistant" else prompt.prose(text, from_user=True)
        reply = Reply([ToolRequest("", "any", None)]) if asks else Reply([], "Done.")
        fields = {"prompt": prompt.build(read_value), "reply": reply, "tokens": tokens, "verdict": OK}
        return self._feed(self._step("model", "model", invocation, **fields))

    def user_speaks_again(self):
        self.model(asks=False)
        return self.model(("user", "Hello"), ("assistant", "Done."), ("user", "Try again"))

    def _step(self, kind, name, invocation, **fields):
        self.now += 10
        return Step(
            b"%d" % next(self._ids), kind, name, self.now, self.now + 5, invocation=invocation, run=ROOT, **fields
        )

    def _feed(self, step):
        met = self.breakers.meets(step, self.rules)
        if met and not self.observing:
            step.verdict = BREAKER_OPEN
        if trip := self.breakers.observe(step, self.rules, self.findings):
            self.causes.append(trip.cause)
        return met is None


@pytest.mark.parametrize("observing", [False, True])
@pytest.mark.parametrize("error", [DOWN, UNCLEAR, REFUSED, None])
def test_three_of_ten_get_through(error, observing):
    run = Run(observing)
    assert [run.call("get_rate", error) for _ in range(10)] == [True] * 3 + [False] * 7
    assert (run.causes, run.codes) == (["stuck_loop"], ["FDB-010", "FDB-011"])


@pytest.mark.parametrize(("error", "through"), [(DOWN, 3), (UNCLEAR, 3), (REFUSED, 10)])
def test_new_arguments_get_through_only_after_a_callers_fault(error, through):
    run = Run()
    assert sum(run.call("get_rate", error, day=day) for day in range(10)) == through
    assert run.causes == ["repeated_error"]
    assert not run.call("get_rate", error, day=1)


@pytest.mark.parametrize(("error", "gets_through"), [(DOWN, False), (UNCLEAR, True), (REFUSED, True)])
def test_a_corrected_call_after_a_loop(error, gets_through):
    run = Run()
    for _ in range(4):
        run.call("get_rate", error, day="32")
    assert run.call("get_rate", 1.5, day="31") == gets_through


def test_tests_may_run_again_after_an_edit_but_not_after_a_look():
    run = Run()
    for _ in range(3):
        run.call("run_tests", UNCLEAR)
    run.call("read_file", "x = 1")
    assert not run.call("run_tests", UNCLEAR)
    run.call("write_file", "Written.")
    assert [run.call("run_tests", UNCLEAR), run.call("run_tests", UNCLEAR)] == [True, False]


def test_an_outage_outlasts_other_calls_until_a_trial_works():
    run = Run()
    for _ in range(3):
        run.call("get_rate", DOWN)
    run.call("write_file", "Written.")
    assert not run.call("get_rate", DOWN)
    run.now += TRIAL_AFTER
    assert [run.call("get_rate", DOWN), run.call("get_rate", DOWN)] == [True, False]
    run.now += TRIAL_AFTER
    assert [run.call("get_rate", 1.5), run.call("get_rate", DOWN), run.call("get_rate", DOWN)] == [True] * 3
    assert run.causes == ["stuck_loop"]


def test_other_invocations_keys_and_calls_that_had_begun_are_not_stopped():
    run = Run()
    for _ in range(3):
        run.call("proxy", DOWN, key="a", to="a")
    assert run.call("proxy", DOWN, key="a", to="a", start=1)
    assert run.call("proxy", DOWN, key="b", to="b")
    assert run.call("proxy", DOWN, key="a", to="a", invocation=b"other")
    assert not run.call("proxy", DOWN, key="a", to="a")


def test_polling():
    changing, same, declared = Run(), Run(), Run(tools={"get_job": ToolRule(polling=True)})
    assert all(changing.call("get_job", {"done": percent}) for percent in range(20))
    assert all(declared.call("get_job", {"done": 0}) for _ in range(20))
    assert sum(same.call("get_job", {"done": 0}) for _ in range(20)) == 5
    assert same.call("get_job", {"done": 0}, job=2)
    assert changing.findings == declared.findings == []


def test_a_cycle_of_calls_is_stopped():
    run = Run()
    assert sum(run.call(name, name) for name in ["get_a", "get_b"] * 10) == 6
    assert run.call("get_c", "c")


def test_a_cycle_of_handoffs_ends_the_run():
    run = Run()
    for target in "abababab":
        run.call(target, "ok", kind="handoff")
    assert run.causes == ["stuck_loop"]
    assert not run.model()


def test_thresholds():
    run = Run(trip_after_failures=2, trip_after_repeats=40)
    assert sum(run.call("get_rate", DOWN) for _ in range(50)) == 2
    assert sum(run.call("get_time", "noon") for _ in range(50)) == 40


@pytest.mark.parametrize(("switched_on", "through"), [(False, 6), (True, 3)])
def test_any_failures(switched_on, through):
    run = Run(trip_on_any_failures=switched_on)
    assert sum(run.call("get_rate", {"error": f"fault {letter}"}) for letter in "abcdef") == through
    assert run.causes == ["failures"] * switched_on


def test_wording_alone_stops_no_call_but_one_that_repeats_itself():
    run = Run()
    assert all(run.call("get_rate", "Error: the request timed out", day=day) for day in range(10))
    assert sum(run.call("get_rate", "Error: the request timed out") for _ in range(10)) == 3


def test_a_new_user_turn_starts_afresh():
    run = Run(max_turns=2)
    run.model()
    for _ in range(3):
        run.call("get_rate", DOWN)
    assert run.user_speaks_again()
    assert run.call("get_rate", DOWN)
    assert [run.model(), run.model()] == [True, False]


def test_an_inner_agents_prompts_do_not_refill_the_budget():
    run = Run(max_turns=3)
    chat = ("user", "Write"), ("assistant", "Done."), ("user", "Better")
    assert sum(run.model(*chat, asks=False, invocation=b"writer") for _ in range(10)) == 3
    assert (run.causes, run.codes) == (["turns"], ["FDB-013"])


@pytest.mark.parametrize("budget", [{"max_turns": 2}, {"max_tokens": 150}])
def test_the_calls_of_the_last_turn_within_a_budget_still_run(budget):
    run = Run(observing=True, **budget)
    turns = [(run.model(tokens=100), run.call("get_page", page, page=page)) for page in range(4)]
    assert turns == [(True, True)] * 2 + [(False, False)] * 2
    assert run.codes == ["FDB-013"]


def test_feedbacks_share_warns_once_and_stops_nothing():
    run = Run(max_feedback_share=0.5)
    assert run.model(("user", "x" * 100), ("tool", DOWN), ("tool", "y" * 900))
    assert run.findings == []
    assert all(run.model(("user", "x" * 100), *[("tool", DOWN)] * 5) for _ in range(3))
    assert (run.causes, run.codes) == ([], ["FDB-013"])


@pytest.mark.parametrize(
    ("name", "result", "side_by_side", "codes"),
    [
        ("search", HITS, False, ["FDB-018"]),
        ("search", "Results for {query}: " + HITS, False, ["FDB-018"]),
        ("search", "No results found.", False, ["FDB-018"]),
        ("search", HITS, True, []),
        ("search", HITS + " See page {page}.", False, []),
        ("search", "In stock.", False, []),
        ("send_mail", HITS, False, []),
    ],
)
def test_no_progress(name, result, side_by_side, codes):
    run = Run()
    run.model()
    for page, word in enumerate(["plan", "fund", "rule", "rate", "form", "date", "term"]):
        assert side_by_side or run.model()
        assert run.call(name, result.format(query=f"pension {word}", page=page), query=f"pension {word}")
    assert (run.codes, run.causes) == (codes, [])


def test_memory_is_bounded():
    run = Run()
    for number in range(1000):
        run.call("get_rate", REFUSED, day=number)
    assert len(run.breakers.invocations[ROOT].open) <= 128
    for number in range(1000):
        run.call("get_rate", DOWN, invocation=b"%d" % number)
    assert len(run.breakers.invocations) == MAX_INVOCATIONS
