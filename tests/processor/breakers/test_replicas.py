"""The store: replicas that share it, restarts and outages. On SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from loopwatch_core import attributes as ours
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.fleet.breakers.state_cache import Subscriber
from loopwatch_processor.store.database import Database
from tests.support.fleet import DOWN, MISUSED, PARCEL, Replica, tool_span
from tests.support.postgres import Postgres
from tests.support.spans import GOOD, batch

SHOP = (PARCEL[:2],)


@pytest.fixture
def pair(database):
    one = Replica(database, fleet_probes=2)
    return one, Replica(database, one.clock, fleet_probes=2)


def half_open(one, other):
    one.trip().state()
    assert one.wait(30).state() == other.state() == "half_open"


def test_calls_add_up(pair):
    one, other = pair
    assert one.calls(DOWN, DOWN, DOWN).state() == "closed"
    assert other.calls(DOWN, DOWN).state() == one.state() == "open"
    assert one.counts() == (5, 5)
    assert len(one.operations.history()) == 1


def test_good_calls_elsewhere_keep_it_closed(pair):
    one, other = pair
    other.calls(*[GOOD] * 50).state()
    assert one.calls(*[DOWN, DOWN, GOOD] * 5).state() == "closed"
    assert one.counts() == (10, 65)


def test_a_reset_clears_every_replicas_window(pair):
    one, other = pair
    assert one.trip().state() == "open"
    other.wait(1).operations.reset(PARCEL, "ada", "it is back")
    assert other.calls(DOWN).state() == one.calls(DOWN).state() == "closed"
    assert one.counts() == (2, 2)


def test_probes_are_bounded_across_replicas_that_race(pair):
    half_open(*pair)
    with ThreadPoolExecutor(8) as pool:
        grants = pool.map(lambda n: pair[n % 2].fleet.lease(PARCEL, f"lease{n}", 1, used=False), range(16))
        granted = [f"lease{n}" for n, grant in enumerate(grants) if grant.use_within]
    assert len(granted) == 2
    for replica, lease in zip(pair, granted, strict=True):
        assert replica.state() == "half_open"
        replica.fleet.lease(PARCEL, lease, 1, used=True)
        replica.calls(GOOD, ago=100, **{ours.BREAKER_PROBE: lease}).state()  # its clock is behind
    assert [replica.state() for replica in pair] == ["closed", "closed"]


def test_a_used_lease_is_freed_by_a_timeout_or_a_call_that_says_nothing(pair):
    one, other = pair
    half_open(one, other)
    for lease in ("dies", "misuses"):
        assert one.fleet.lease(PARCEL, lease, 1, used=False).use_within
        one.fleet.lease(PARCEL, lease, 1, used=True)

    def takes(lease):
        other.state()
        is_granted = other.fleet.lease(PARCEL, lease, 0.01, used=False).use_within > 0
        other.fleet.lease(PARCEL, lease, 0.01, used=True)
        return is_granted

    one.wait(20)
    assert not takes("a")
    other.calls(MISUSED, **{ours.BREAKER_PROBE: "misuses"})
    assert [takes("b"), takes("c")] == [True, False]
    one.wait(11)
    assert [takes("d"), takes("e")] == [True, False]


def test_agents_are_counted_across_replicas_until_theirs_dies(pair):
    one, other = pair
    agents = (
        Subscriber(SHOP, blocks=True),
        Subscriber(SHOP, True, ("find_parcel",)),
        Subscriber(SHOP, obeys_forced_open=True),
    )
    for agent in (*agents, Subscriber((("bank", "unknown"),), blocks=True)):
        other.fleet.cache.join(agent, object())
    other.state()

    def counts():
        (status,) = one.operations.force_open(PARCEL, "ada", "recall", 600)
        return status.agents, status.enforcing, status.obeying

    assert counts() == (3, 1, 2)
    one.state()
    assert one.metric("loopwatch_breaker_state")[(*PARCEL[:3], "enforce", "forced_open")] == 1
    assert other.metric("loopwatch_processor_watchers") == {("enforce",): 3, ("observe",): 1}
    one.wait(16)
    assert counts() == (0, 0, 0)


def test_states_and_windows_survive_a_restart_and_the_journal_is_not_counted_again(database):
    before = Replica(database)
    before.trip(name="other").state()
    spans, received_at = [tool_span(DOWN, before.clock()) for _ in range(4)], before.clock()
    before.send(spans)
    before.state()
    after = Replica(database, before.wait(5).clock)
    after.pipeline.add(batch(spans), 0, received_at=received_at)
    assert (after.state(PARCEL._replace(tool="other")), after.counts()) == ("open", (4, 4))
    assert after.calls(DOWN).state() == "open"


def test_odd_names_are_stored_exactly(database):
    replica, name = Replica(database), "a\0b'; --\t" + "€" * 190
    assert replica.trip(name=name).state(PARCEL._replace(tool=name)) == "open"
    assert len(replica.operations.history(PARCEL._replace(tool=name))) == 1


def test_an_operator_need_name_only_what_is_unclear(replica):
    operations, tool = replica.operations, PARCEL._replace(service="", environment="")
    with pytest.raises(UsageError, match="none fits"):
        operations.disable(tool, "ada", "why")
    replica.calls(GOOD).calls(GOOD, name="pay", resource={"service": "bank"}).state()
    assert operations.disable(tool, "ada", "why")[0].breaker == PARCEL
    replica.calls(GOOD, resource={"service": "bank"}).state()
    with pytest.raises(UsageError, match=r"several fit: bank \(unknown\), shop \(unknown\)"):
        operations.reset(tool, "ada", "why")
    with pytest.raises(UsageError, match="nothing to reset"):
        operations.reset(PARCEL._replace(tool="typo"), "ada", "why")
    for expiry in (0, -1, float("nan"), float("inf")):
        with pytest.raises(UsageError, match="expiry"):
            operations.force_open(PARCEL, "ada", "why", expiry)


@pytest.mark.slow
def test_a_dead_database_blocks_no_tool_and_loses_no_count(caplog):
    with Postgres() as server:
        database = Database.open(Settings(database_url=server.new_database()))
        replica = Replica(database)
        assert replica.trip().state() == "open"
        server.stop()
        for _ in range(3):
            assert not replica.calls(DOWN, DOWN, name="other").fleet.sync()
        assert replica.fleet.cache.standings(SHOP)
        assert not replica.wait(11).fleet.cache.standings(SHOP)
        assert len([line for line in caplog.messages if "let every call through" in line]) == 1
        server.start()
        assert replica.state() == replica.state(PARCEL._replace(tool="other")) == "open"
        database.close()
