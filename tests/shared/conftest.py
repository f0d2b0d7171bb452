"""Checks on real spans. They are kept outside the repository, in a folder named `shared` beside it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def _folder(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs real spans in ../shared/{name}, which is not part of this repository")
    return SHARED / name


@pytest.fixture(scope="session")
def captures():
    return _folder("captures")


@pytest.fixture(scope="session")
def traces():
    return _folder("traces")


@pytest.fixture(scope="session")
def more_captures():
    return _folder("cases/captures")
