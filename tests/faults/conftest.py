import pytest


@pytest.fixture(autouse=True)
def _clones_in_the_workspace(monkeypatch):
    """The model of the disk and the saved scenarios cover one folder, so the clones must be in it."""
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null")
