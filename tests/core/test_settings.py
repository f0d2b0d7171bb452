import pytest

from loopwatch_core.config import Settings, refuse, resolve
from loopwatch_core.errors import UsageError


def settings(yaml="", flags=None, complain=refuse, **environ):
    return resolve(
        flags or {}, environ, ("loopwatch.yaml", yaml if isinstance(yaml, bytes) else yaml.encode()), complain
    )


def test_flags_beat_variables_which_beat_the_file():
    found = settings(
        "settle: 1s\nwarmup: 1s\ndata: a", {"settle": "3s", "data": None}, LOOPWATCH_SETTLE="2", LOOPWATCH_WARMUP="2m"
    )
    assert (found.settle, found.warmup, found.data, found.run_timeout) == (3, 120, "a", Settings().run_timeout)


def test_values_are_read_as_people_write_them():
    found = settings(
        "journal-size: 1.5 GiB\ngrpc: 4400\nsettle: 250ms\ntools:\n  wait:\n  find: {none-is: empty, min_score: 1}",
        LOOPWATCH_ROUTES=" retriever = router, a=b,",
        LOOPWATCH_FORWARD_HEADERS="authorization=Basic YQ==",
        LOOPWATCH_MARK_SILENT_ERRORS="Yes",
        LOOPWATCH_FORWARD="",
    )
    assert (found.journal_size, found.grpc, found.settle, found.forward) == (1536 * 1024**2, "4400", 0.25, None)
    assert found.routes == {"retriever": "router", "a": "b"}
    assert found.forward_headers == {"authorization": "Basic YQ=="}
    assert found.mark_silent_errors is True
    assert (found.rules.for_tool("find").none_is, found.rules.for_tool("find").min_score) == ("empty", 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(encoding):
    assert settings("settle: 2s\r\n".encode(encoding)).settle == 2


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"yaml": "setle: 1s"}, "loopwatch.yaml: unknown setting setle; did you mean settle?"),
        ({"LOOPWATCH_ENDPIONT": "x"}, "did you mean LOOPWATCH_ENDPOINT?"),
        ({"yaml": "tools: {find: {poling: true}}"}, "find: unknown setting poling; did you mean polling?"),
        ({"yaml": "tools: {find: {none_is: fine}}"}, "find: 'fine' is not one of failed, empty, ok"),
        ({"yaml": "tools: {find: {failed_if: '('}}"}, "'(' is not a regular expression"),
        ({"flags": {"settle": "-1"}}, "--settle: '-1' is not a duration"),
        ({"LOOPWATCH_ROUTES": "router"}, "LOOPWATCH_ROUTES: expected NAME=VALUE"),
        ({"LOOPWATCH_TOOLS": "{"}, "LOOPWATCH_TOOLS: "),
        ({"yaml": "a: b: c"}, "not valid YAML at line 1, column 5: mapping values are not allowed here"),
        ({"yaml": "token: *s3cret"}, "at line 1, column 8: found undefined alias"),
        ({"yaml": 'token: "s3cret\nsettle: 1s\n'}, "at line 1, column 8: found unexpected end of stream"),
        ({"LOOPWATCH_MODE": "enforced"}, "LOOPWATCH_MODE: 'enforced' is not one of observe, enforce"),
        ({"yaml": "tools: {a: {on_open: stop}}"}, "'stop' is not one of result, fallback, ask, end - at `on_open`"),
        ({"yaml": "tools: {a: {fleet_reasons: slow}}"}, "'slow' is not one of timeout, unavailable"),
        ({"yaml": "- a"}, "must hold `key: value` lines"),
    ],
)
def test_a_bad_setting_is_named(given, complaint):
    with pytest.raises(UsageError) as refusal:
        settings(**given)
    assert complaint in str(refusal.value)


def test_in_an_agent_the_good_settings_still_hold():
    complaints = []
    found = settings("settle: soon\nwarmup: 5", complain=complaints.append)
    assert (found.settle, found.warmup, len(complaints)) == (Settings().settle, 5, 1)


def test_the_variables_that_kubernetes_sets_are_not_typos():
    injected = {"LOOPWATCH_PORT": "tcp://x", "LOOPWATCH_SERVICE_HOST": "x", "LOOPWATCH_PORT_4317_TCP_ADDR": "x"}
    assert settings(**injected) == Settings()


def test_a_share_may_be_a_percentage():
    found = settings("pass_rate_floor: 80%\nmax_feedback_share: 0.25", LOOPWATCH_CANARY_SHARE="12,5 %")
    assert (found.pass_rate_floor, found.max_feedback_share, found.canary_share) == (0.8, 0.25, 0.125)


@pytest.mark.parametrize("share", ["80", "0%", "120%", ".nan", "true", "most"])
def test_what_is_no_share_is_refused(share):
    with pytest.raises(UsageError, match=r"such as 0\.8 or 80%"):
        settings(f"pass_rate_floor: {share}")
