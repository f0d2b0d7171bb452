from functools import partial
from unittest.mock import Mock

import pytest
from sqlalchemy import select

from loopwatch_processor.store import scheduler, schema
from loopwatch_processor.store.scheduler import GIVEN_UP_AFTER, Job, Scheduler
from tests.support.serving import eventually


class Replicas:
    def __init__(self, database):
        self.now, self.done = 10_000.0, []
        self.all = {name: Scheduler(database, name, lambda: self.now) for name in "abc"}

    def try_on(self, name, work=None, once=True):
        self.all[name].do_if_due(Job("report", 60, work or (lambda: self.done.append(name)), once))


def test_replicas_do_a_shared_job_once_in_each_period(database):
    replicas = Replicas(database)
    for order in ("abc", "cab", "bca"):
        for name in order:
            replicas.try_on(name)
            replicas.now += 1
        replicas.now += 58
    assert replicas.done == ["a", "c", "b"]


def test_each_does_a_job_that_is_not_shared(database):
    replicas = Replicas(database)
    for name in "abc":
        replicas.try_on(name, once=False)
    assert replicas.done == ["a", "b", "c"]


def test_work_is_taken_over_once_its_claim_is_no_longer_renewed(database):
    replicas = Replicas(database)

    def hang():
        for name, wait in (("b", GIVEN_UP_AFTER - 1), ("c", 2)):
            replicas.now += wait
            replicas.try_on(name)

    replicas.try_on("a", hang)
    assert replicas.done == ["c"]


def test_a_live_replica_keeps_its_claim_however_long_the_work(database, monkeypatch):
    monkeypatch.setattr(scheduler, "GIVEN_UP_AFTER", 0.1)
    replicas = Replicas(database)

    def renewed_at():
        with database.read() as connection:
            return connection.scalar(select(schema.jobs.c.began))

    def work():
        replicas.now += 3600
        eventually(lambda: renewed_at() == replicas.now)
        replicas.try_on("b")

    replicas.try_on("a", work)
    assert replicas.done == []


def test_shared_work_that_is_slow_is_put_off_for_every_replica(database, monkeypatch):
    replicas = Replicas(database)
    monkeypatch.setattr(scheduler, "time", Mock(monotonic=lambda: replicas.now))

    def work():
        replicas.now += 2

    for _ in range(3):
        replicas.all["a"].do_if_due(Job("report", 1, work, once=True))
    for name, wait in (("b", 30), ("c", 10)):
        replicas.now += wait
        replicas.all[name].do_if_due(Job("report", 1, partial(replicas.done.append, name), once=True))
    assert replicas.done == ["c"]


def test_a_failure_frees_the_job_for_the_next_period(database):
    replicas = Replicas(database)
    with pytest.raises(ZeroDivisionError):
        replicas.try_on("a", lambda: 1 / 0)
    replicas.now += 60
    replicas.try_on("b")
    assert replicas.done == ["b"]


def test_only_work_that_is_slow_every_time_is_put_off(monkeypatch):
    durations, clock, runner = iter([5, 0, 1, 1, 1, 0]), Mock(now=0), Scheduler(None, "a")
    monkeypatch.setattr(scheduler, "time", Mock(monotonic=lambda: clock.now))
    runner.stopping = Mock(wait=Mock(side_effect=[False] * 6 + [True]))

    def work():
        clock.now += next(durations)

    runner._repeat(Job("publishing", 0.5, work))
    assert [call.args[0] for call in runner.stopping.wait.call_args_list] == [0, 0.5, 0.5, 0.5, 0.5, 20, 0.5]
