from itertools import islice

import pytest

from loopwatch_core.bounded import WarningLimiter, backoff, put_bounded
from loopwatch_core.config.endpoints import parse_endpoint
from loopwatch_core.config.values import share
from loopwatch_core.errors import did_you_mean


def test_a_full_dict_drops_its_oldest_entry_only_for_a_new_key():
    entries = {"a": 1, "b": 2}
    put_bounded(entries, "b", 3, 2)
    assert entries == {"a": 1, "b": 3}
    put_bounded(entries, "c", 4, 2)
    assert entries == {"b": 3, "c": 4}


def test_a_topic_warns_once_until_it_is_reset():
    limiter = WarningLimiter()
    assert not limiter
    assert [limiter.allows(topic) for topic in "aaba"] == [True, False, True, False]
    assert [limiter.reset("a"), limiter.reset("a"), limiter.allows("a")] == [True, False, True]


def test_a_warning_comes_again_after_its_interval():
    limiter = WarningLimiter(60)
    assert [now for now in (0, 59, 60, 119, 500, 100) if limiter.allows(now=now)] == [0, 60, 500, 100]


def test_endless_topics_do_not_give_endless_warnings():
    assert sum(map(WarningLimiter().allows, range(5000))) == 1001


def test_pauses_double_up_to_the_longest():
    assert list(islice(backoff(0.5, 3), 5)) == [0.5, 1, 2, 3, 3]


def test_a_suggestion_is_spelled_as_the_known_name():
    assert did_you_mean("getuser", ["getUser", "other"]) == "did you mean getUser?"
    assert did_you_mean("zzz", ["getUser"]) == ""


@pytest.mark.parametrize(
    ("text", "address", "tls"),
    [("box", "box:4317", False), ("http://box:1/x", "box:1", False), ("grpcs://u:p@[::1]", "[::1]:443", True)],
)
def test_endpoints(text, address, tls):
    endpoint = parse_endpoint(text)
    assert (str(endpoint), endpoint.tls) == (address, tls)


@pytest.mark.parametrize("text", ["", "ftp://box", "a b:1", "box:port", "box:0", "box:70000"])
def test_what_is_no_endpoint(text):
    with pytest.raises(ValueError, match=r"(?i)host|port"):
        parse_endpoint(text)


def test_a_bare_percentage_is_a_share_only_where_one_is_asked_for():
    assert {share(text, bare_percent=True) for text in ("20%", "20 %", "20", "0.2", "0,2")} == {0.2}
    assert share("1") == 1
    with pytest.raises(ValueError, match="not a share"):
        share("20")
    with pytest.raises(ValueError, match="1% or all"):
        share("1", bare_percent=True)
