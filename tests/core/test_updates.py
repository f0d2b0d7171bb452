import pytest

from loopwatch_core.outcome import read_value
from loopwatch_core.outcome.verdicts import judge_update


@pytest.mark.parametrize(
    ("update", "outcome"),
    [
        ({"docs": []}, "empty"),
        ({"docs": None}, "empty"),
        ({"context": "", "found": False}, "empty"),
        ({"docs": [{"text": "Parcels leave at noon."}], "context": ""}, "ok"),
        ({"draft": None, "attempts": 2}, "ok"),
        ({"errors": []}, "ok"),
    ],
    ids=str,
)
def test_what_a_node_wrote_to_the_state(update, outcome):
    fields = {name: read_value(value) for name, value in update.items()}
    assert judge_update(read_value(update), fields).outcome == outcome
