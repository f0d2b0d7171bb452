from loopwatch_core.checks.drift import MAX_TOOLS, RESULTS_TO_LEARN, DriftDetector, hide_field_names
from loopwatch_core.model.steps import Step

STEP = Step(b"1", "tool", "get_order", 0, 1)
USUAL = ["object:id,state,total"] * RESULTS_TO_LEARN


def messages(shapes):
    detector = DriftDetector()
    return [finding.message for shape in shapes if (finding := detector.observe("shop", STEP, shape))]


def test_a_new_type_is_reported_once():
    assert messages(USUAL + ["text"] * 50) == ["get_order returned text, after an object 20 times running"]


def test_lost_fields_are_named():
    assert messages([*USUAL, "object:id,status,total"]) == [
        "get_order lost 1 field(s) that its last 20 results had: state"
    ]


def test_hidden_field_names_stay_hidden():
    found = messages(map(hide_field_names, [*USUAL, "object:id,total"]))
    assert found == ["get_order lost 1 field(s) that its last 20 results had"]


def test_nothing_is_said_before_a_format_has_settled():
    assert messages([*USUAL[1:], "text"]) == []


def test_new_and_optional_fields_are_no_drift():
    assert messages([*USUAL, "object:eta,id,state,total", *USUAL]) == []
    assert messages(["object:a,b,c,d,e,f,g"] * 30 + ["object:a,b,c,d,e,f"]) == []


def test_a_tool_that_returns_text_may_return_json():
    assert messages(["text"] * 50 + ["object:name"]) == []


def test_a_proxy_tool_has_no_format():
    assert messages(["text", "array"] * 3 + USUAL * 3 + ["text"]) == []


def test_services_are_kept_apart():
    detector = DriftDetector()
    for shape in USUAL:
        detector.observe("shop", STEP, shape)
    assert detector.observe("warehouse", STEP, "text") is None


def test_a_flood_of_new_names_is_bounded_and_pushes_out_no_real_tool():
    detector = DriftDetector()
    for shape in USUAL:
        detector.observe("noisy", STEP, shape)
    for number in range(2 * MAX_TOOLS):
        detector.observe("noisy", Step(b"1", "tool", f"get_{number}", 0, 1), "text")
        if number % (2 * MAX_TOOLS // RESULTS_TO_LEARN) == 0:  # this one settles only as the flood ends
            detector.observe("shop", STEP, USUAL[0])
    assert len(detector.formats) <= MAX_TOOLS
    assert detector.observe("noisy", STEP, "text")
    assert detector.observe("shop", STEP, "text")
