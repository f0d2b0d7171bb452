"""With content capture off, what a user or a model wrote is exported through no name, label or code."""

import loopwatch
from loopwatch_core.text.names import REDACTED, UNKNOWN_TOOL

MARKER = "zq7marker"


def play():
    @loopwatch.tool
    def redeem(coupon):
        return {"status": "error", "code": coupon, "message": "no such coupon"}

    @loopwatch.tool
    def index(text):
        return {"status": "error", "code": "INDEX_FULL"}

    @loopwatch.tool
    def look_up(text):
        return {text: 1}

    with loopwatch.agent(f"helper of {MARKER}@example.com"):
        redeem(MARKER.upper()), index(MARKER), look_up(MARKER)
        for name in (f"mail_{MARKER}", f"send(to='{MARKER}')"):
            with loopwatch.tool(name) as step:
                step.returned(f"Error: unknown tool '{name}'")
        loopwatch.feedback(0, label=f"wrong, I am {MARKER}")
        loopwatch.feedback(0, label="not helpful")
        loopwatch.decision("reply", chosen=f"Dear {MARKER},", alternatives=["escalate", f"Hi {MARKER}"], reason=MARKER)
        loopwatch.reflection(MARKER)


def test_the_marker_is_in_no_exported_byte(exported, receiver):
    play()
    exported()
    sent = b"".join(receiver.requests)
    assert MARKER.encode() not in sent.lower()
    for kept in (UNKNOWN_TOOL, REDACTED, "INDEX_FULL", "not helpful", "escalate", "helper of [email]"):
        assert kept.encode() in sent


def test_nor_does_it_reach_the_apps_own_provider(set_app_provider):
    backend = set_app_provider()
    loopwatch.instrument()
    play()
    spans = backend.get_finished_spans()
    assert MARKER not in "".join(span.to_json() for span in spans).lower()
    assert [span.name for span in spans].count(f"execute_tool {UNKNOWN_TOOL}") == 2
