import pytest
from starlette.testclient import TestClient

from reconciler.api.shared import SharedReconciler
from reconciler.web.app import make_app
from tests.support.dashboard import chromium
from tests.support.project import Project


@pytest.fixture
def visitor(ws):
    """A client that has not shown the token, which is `sesame`."""
    with SharedReconciler(ws.root) as desk:
        app = make_app(desk, "sesame", ["tunnel.test"])
        with TestClient(app, base_url="http://127.0.0.1:8377", follow_redirects=False) as client:
            yield client


@pytest.fixture
def client(visitor):
    visitor.headers["Authorization"] = "Bearer sesame"
    return visitor


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def project(ws):
    return Project(ws, {"src/greeting.txt": "Hello\n"})
