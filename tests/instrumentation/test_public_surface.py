"""What an app can see of the package."""

import asyncio
import itertools
import pickle

import pytest

import loopwatch


def public_names(value):
    return [name for name in dir(value) if not name.startswith("_")]


def test_only_the_exports_look_public():
    assert public_names(loopwatch) == sorted(loopwatch.__all__)
    assert all(getattr(loopwatch, name) for name in loopwatch.__all__)


def test_what_it_returns_shows_nothing_internal():
    scope = loopwatch.tool("work")
    with scope as step:
        assert public_names(step) == ["blocked", "refusal", "returned", "stored"]
    assert public_names(scope) == []


def test_a_pickle_names_no_private_module():
    with loopwatch.agent("router"):
        loopwatch.signal(404)
        (notice,) = loopwatch.inbox()
    assert notice.message == "404"
    for value in (notice, loopwatch.RunEnded("Closed.")):
        assert b"loopwatch._" not in (pickled := pickle.dumps(value))
        assert repr(pickle.loads(pickled)) == repr(value)


def test_tasks_may_share_one_scope(exported):
    scope = loopwatch.tool("work")

    async def work(entered, may_leave, error):
        async with scope as step:
            entered.set()
            await may_leave.wait()
            if error:
                raise error
            step.returned("done")

    async def both():
        first_in, second_in, first_out = (asyncio.Event() for _ in range(3))
        first = asyncio.create_task(work(first_in, second_in, TimeoutError()))
        await first_in.wait()
        second = asyncio.create_task(work(second_in, first_out, None))
        await asyncio.wait([first])
        first_out.set()
        await asyncio.gather(first, second, return_exceptions=True)

    asyncio.run(both())
    spans = sorted(exported().named("execute_tool work"), key=lambda span: span.raw.start_time_unix_nano)
    assert [span["outcome"] for span in spans] == ["failed", "ok"]


def test_a_scope_inside_itself_is_one_step(exported):
    scope = loopwatch.tool("work")
    with scope as step:
        with scope:
            pass
        step.returned("done")
    assert exported().one("execute_tool work")["outcome"] == "ok"


@pytest.mark.parametrize("score", ["good", float("nan"), 10**400, [1]])
def test_a_score_that_is_no_number_costs_only_itself(score, exported):
    loopwatch.feedback(score, label="thumbs_up", conversation="c1")
    (span,) = exported()
    assert "gen_ai.evaluation.score.value" not in span.attributes
    assert span.attributes["gen_ai.evaluation.score.label"] == "thumbs_up"


def test_alternatives_may_be_one_name_or_endless(exported):
    loopwatch.decision("one", chosen="web", alternatives="handbook")
    loopwatch.decision("many", chosen="web", alternatives=map(str, itertools.count()))
    one, many = (span["decision.alternatives"] for span in exported())
    assert (one, many.count(",")) == ('["handbook"]', 31)
