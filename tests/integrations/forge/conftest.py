import pytest

from reconciler.integrations.forge import github as github_adapter
from tests.support.forges import gitea
from tests.support.forges.followed import FollowedProject
from tests.support.forges.github import GitHub
from tests.support.forges.planned import ForgePlanner


@pytest.fixture(scope="session")
def gitea_server():
    if not gitea.PROGRAM.exists():
        pytest.skip(gitea.MISSING)
    server = gitea.Gitea()
    try:
        yield server.start()
    finally:
        server.end()


@pytest.fixture
def github(tmp_path):
    hub = GitHub(tmp_path)
    yield hub
    hub.api.close()
    assert hub.api.mistakes == []


@pytest.fixture
def forge(request):
    """The stand-in for GitHub, unless a test asks for `gitea` by an indirect parameter."""
    if getattr(request, "param", "github") == "gitea":
        return gitea.GiteaRepository(request.getfixturevalue("gitea_server"))
    return request.getfixturevalue("github")


@pytest.fixture
def project(ws, forge, clock):
    return FollowedProject(ws, forge, clock)


@pytest.fixture
def planner(forge, tmp_path, monkeypatch):
    monkeypatch.setattr(github_adapter, "_SECONDS_BETWEEN_WRITES", 0)
    return ForgePlanner(forge, tmp_path)
