"""Hypothesis strategies for traces of agents that meet every kind of fault."""

from hypothesis import strategies as st

from tests.support.spans import ABSENT, ADMISSION, ERROR, GOOD, INVENTION, LONG_ERROR, SAME, Trace

CALLS = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["find_parcel", "find_parcel", "notify", "transfer_to_billing"]),
        "arguments": st.sampled_from([{"order": "A"}, {"order": "B"}]),
        "result": st.sampled_from([GOOD, GOOD, "On its way.", "Left the hub.", ERROR, LONG_ERROR, "null", "[]"]),
        "shown": st.sampled_from([SAME] * 6 + [ABSENT, "[removed]", "scan fine\nscan fine"]),
        "raises": st.sampled_from([None] * 8 + ["TimeoutError: slow", "GraphInterrupt: approve?"]),
    }
)
EMITTERS = st.fixed_dictionaries(
    dict.fromkeys(("whole_history", "tool_spans", "call_ids"), st.sampled_from([True, True, False]))
)


@st.composite
def agents(draw, trace, parent, depth, emitters=EMITTERS):
    agent = trace.agent(f"agent{depth}", parent, **draw(emitters))
    for act in draw(st.lists(st.sampled_from(["call"] * 6 + ["turn", "delegate"]), max_size=7)):
        if act == "call":
            agent.call(**draw(CALLS))
        elif act == "turn":
            agent.say(ADMISSION).hear("And now?")
        elif depth < 2:
            draw(agents(trace, agent.root, depth + 1, emitters))
    if draw(st.integers(0, 5)):
        agent.say(draw(st.sampled_from([INVENTION, ADMISSION])))
    return agent.end(draw(st.sampled_from([None, None, None, "RuntimeError: boom"])))


@st.composite
def traces(draw):
    return [span for _ in range(draw(st.integers(1, 2))) for span in draw(agents(Trace(), None, 0))]
