import os
import signal
import subprocess
import sys

import pytest

from loopwatch_processor.common.terminal import plain
from tests.support.guarded import TOKEN, TOKENS, Certificates, receivers
from tests.support.serving import free_port


def stages(fault):
    return fault["noticed"], fault["delivered"], fault["acted"]


def test_the_built_in_agent_needs_nothing_and_passes(drill, tmp_path):
    (tmp_path / "loopwatch.yaml").write_text("tools: {get_order: {ok_if: '.'}}")  # meant for another agent
    status, output, errors = drill("--require", "acted")
    assert [line.split()[:5] for line in output.splitlines()[1:4]] == [
        ["tool-error", "get_order", "yes", "yes", "yes"],
        ["memory-exception", "save_note", "yes", "yes", "yes"],
        ["guardrail-block", "get_order", "yes", "yes", "yes"],
    ]
    assert status == 0
    assert "internal error" not in errors


def test_a_default_fault_with_no_place_is_told_of_and_excused(drill, shop):
    status, output, errors = drill("--require", "acted", "--", *shop)
    assert status == 0
    assert "memory-exception: Nowhere to inject it: no memory write was seen." in output
    assert ("own output" in output, errors.count("own output")) == (False, 3)


def test_a_chosen_fault_with_no_place_fails(faults, shop):
    status, (fault,) = faults("--fault", "tool-error:find_parcle", "--", *shop)
    assert (status, fault["injected"]) == (1, 0)
    assert "Those seen: find_parcel" in fault["notes"][0]


def test_a_program_with_no_agent_fails(drill):
    status, output, _ = drill("--", sys.executable, "-c", "pass")
    assert (status, output.count("no step was seen")) == (1, 3)


def test_a_trim_fails_where_delivery_is_required(drill, faults, shop):
    status, output, _ = drill("--fault", "tool-error", "--", *shop, "trims")
    assert (status, "cut out of it" in output, "--require acted" in output) == (0, True, True)
    status, (fault,) = faults("--fault", "tool-error", "--require", "delivered", "--", *shop, "trims")
    assert (status, stages(fault), fault["findings"][0]) == (1, (True, False, False), "FDB-008")


def test_an_unnoticed_fault_fails(faults, shop, tmp_path):
    (tmp_path / "other.yaml").write_text("tools: {find_parcel: {none_is: ok}}")
    status, (fault,) = faults("--config", "other.yaml", "--fault", "tool-null", "--", *shop)
    assert (status, fault["noticed"]) == (1, False)


def test_a_crash_is_told_of_and_is_no_way_to_act(faults, shop):
    status, (fault,) = faults("--fault", "tool-exception", "--require", "acted", "--", *shop, "crashes")
    assert (status, stages(fault), fault["program"], fault["exit_code"]) == (1, (True, True, False), "crashed", 1)


def test_a_program_that_hangs_is_stopped(faults):
    status, (fault,) = faults("--fault", "tool-error", "--timeout", "200ms", "--", "sleep", "600")
    assert (status, fault["program"]) == (1, "hung")


def test_a_terminated_drill_takes_its_program_with_it(shop):
    command = [sys.executable, "-m", "loopwatch_processor", "drill", "--", *shop, "hangs"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as drilling:
        program = next(int(line.split()[1]) for line in drilling.stderr if line.startswith("waiting"))
        drilling.send_signal(signal.SIGTERM)
        assert drilling.wait(120) == 130
    with pytest.raises(ProcessLookupError):
        os.kill(program, 0)


def test_a_tools_name_stays_text(drill, shop, monkeypatch):
    monkeypatch.setenv("TOOL", name := "find\x1b[2J\rPassed")
    output = drill("--fault", "tool-error", "--", *shop)[1]
    assert (plain(name) in output, "\x1b" in output) == (True, False)


def test_the_token_and_tls_are_honoured(drill, shop, tmp_path, monkeypatch):
    certificates = Certificates(tmp_path / "tls")
    monkeypatch.setenv("LOOPWATCH_TLS_CA", certificates.ca)
    with receivers(tmp_path, **TOKENS, **certificates.settings) as running:
        arguments = "--endpoint", running.grpc, "--fault", "tool-error", "--", *shop
        status, _, errors = drill(*arguments)
        assert (status, "LOOPWATCH_TOKEN" in errors, "injecting" in errors) == (2, True, False)
        monkeypatch.setenv("LOOPWATCH_TOKEN", TOKEN)
        assert drill(*arguments)[0] == 0
    assert any(b"find_parcel" in file.read_bytes() for file in (tmp_path / "journal").iterdir() if file.is_file())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fault", "tool-eror"], "Did you mean tool-error?"),
        (["--reason", "boredom"], "The reasons are: timeout"),
        (["--", "app.py"], "try: loopwatch drill -- python app.py"),
        (["--prometheus", "http://127.0.0.1:{port}"], "Add --endpoint"),
        (["--prometheus", "ftp://me:s3cret@127.0.0.1"], "must be an http"),
        (["--endpoint", "127.0.0.1:{port}"], "Cannot send to a processor"),
        (["--as-test", "abcdef"], "Name the program"),
    ],
)
def test_bad_usage(drill, arguments, message):
    status, output, errors = drill(*(each.format(port=free_port()) for each in arguments))
    assert (status, output, message in errors, "s3cret" in errors) == (2, "", True, False)


def test_loading_the_plug_in_imports_nothing_else():
    code = (
        "import pytest, sys; before = set(sys.modules); import loopwatch_processor.tools.drill.plugin as plugin;"
        "print(*sorted(set(sys.modules) - before), *(name for name in vars(plugin) if name.startswith('pytest_')))"
    )
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert imported.split() == [
        "loopwatch_processor",
        "loopwatch_processor.tools",
        "loopwatch_processor.tools.drill",
        "loopwatch_processor.tools.drill.plugin",
    ]
