import pytest

from tests.support.project import Project


@pytest.fixture
def project(ws):
    return Project(ws)
