"""A framework that lacks what its adapter patches."""

from importlib import import_module

import pytest

from loopwatch import _versions


@pytest.fixture
def warnings_for(tmp_path, monkeypatch, caplog):
    """Installs a framework of that name that holds one module, and has it checked twice."""

    def check(package, version, module):
        (folder := tmp_path / package).mkdir()
        (folder / "__init__.py").touch()
        (folder / f"{module}.py").touch()
        (info := tmp_path / f"{package}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setitem(_versions.ADAPTERS, package, {f"{package}.agents": [], f"{package}.tools": []})
        monkeypatch.setattr(_versions, "_ranges", lambda: {package: [[package, "1", "2"]]})
        import_module(package)
        for _ in range(2):
            _versions.warn_of_missing_hooks(package)
        return caplog.messages

    return check


def test_a_module_that_has_moved_is_warned_of_once(warnings_for):
    (warning,) = warnings_for("moved", "1.5", "agents")
    assert "moved 1.5 has no moved.tools, so steps may be missing and breakers may not block" in warning


def test_a_module_that_only_later_versions_have_is_not(warnings_for, monkeypatch):
    monkeypatch.setattr(_versions, "optional_modules", lambda: {"early.tools"})
    assert warnings_for("early", "1.5", "agents") == []


def test_crewai_is_supported_from_the_first_version_with_the_executor_that_is_patched():
    ((distribution, lowest, below),) = _versions.supported_versions()["crewai"]
    supported = [_versions.Installed(distribution, each, lowest, below).is_supported for each in ("1.15.28", "1.15.29")]
    assert supported == [False, True]
