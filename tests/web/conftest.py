import pytest
from starlette.testclient import TestClient

from reconciler.api.shared import SharedReconciler
from reconciler.web.app import make_app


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
