"""The benchmarks' guards. What they measure is not tested."""

import errno
import subprocess

import pytest

from benchmarks.serve import loads, phoenix
from benchmarks.serve.loads import Skipped


def test_phoenix_is_never_started_outside_a_network_namespace(monkeypatch):
    def not_allowed():
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(phoenix, "enter_own_network", not_allowed)
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("it was started"))
    with pytest.raises(Skipped, match=r"needs a network namespace.*not permitted"):
        phoenix._measure([b""])


def test_the_real_traces_are_skipped_when_they_are_absent(monkeypatch, tmp_path):
    monkeypatch.setattr(loads, "REAL_TRACES", tmp_path)
    with pytest.raises(Skipped, match="the real traces are not in"):
        loads.real(at_least=1)
