import pytest
from data_support import mixed_table


@pytest.fixture
def table():
    return mixed_table()


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file, exactly, and gives its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
