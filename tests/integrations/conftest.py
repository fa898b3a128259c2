import pytest

from tests.support.cokacdir import Server


@pytest.fixture
def server(ws, tmp_path):
    return Server(tmp_path / "cokacdir")
