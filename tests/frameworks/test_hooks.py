"""All that an adapter patches exists in the installed version. `make test-frameworks-lowest` runs it on the floors."""

import os

import pytest

from loopwatch import _faults, _versions
from loopwatch._doctor.diagnosis import _try_patching
from loopwatch.frameworks import ADAPTERS, supported_versions
from tests.frameworks.environments import adapters_of

GROUP = os.environ.get("FRAMEWORKS_GROUP")
CHECKED = adapters_of(GROUP) if GROUP else [name for name, lines in supported_versions().items() if lines]


@pytest.mark.parametrize("adapter", CHECKED)
def test_every_patched_name_exists(adapter, monkeypatch):
    installed = _versions.installed(adapter)
    if not (installed or GROUP):
        pytest.skip(f"{adapter} is not installed")
    assert installed
    assert all(each.is_supported for each in installed)
    monkeypatch.setattr(_faults, "strict", False)  # so that all that is missing is listed
    assert _try_patching(adapter, list(ADAPTERS[adapter])) == ("patched", "")
