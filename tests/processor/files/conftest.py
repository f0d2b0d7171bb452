import pytest

from tests.processor.files.samples import read_paths


@pytest.fixture
def read(tmp_path):
    """Read text or bytes from a file whose name gives no hint of the format."""

    def write_and_read(content, name="input"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_paths(path)

    return write_and_read
