"""A CLI's login stays outside a strict sandbox, and its settings still hold inside."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reconciler.config.settings import TeamSettings
from reconciler.sandbox.egress.login import Login, read_token
from reconciler.sandbox.strict import home
from reconciler.sandbox.strict.preconditions import checked_access
from reconciler.sandbox.strict.renewal import saved_login
from tests.support import login_api
from tests.support.own_network import PORT


def login(token, seconds=3600):
    tokens = {"accessToken": token, "refreshToken": "dummy-refresh", "expiresAt": (time.time() + seconds) * 1000}
    return json.dumps({"claudeAiOauth": tokens})


def program(path, script):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_the_gateway_uses_the_present_token_and_the_agent_has_none(project, monkeypatch):
    file = project.at_home(".claude/.credentials.json", login("dummy-first"))
    renewed = project.at_home("renewed", login("dummy-second"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://model.test:{PORT}")
    ask = 'curl -fsS -d {} -H "authorization: Bearer $CLAUDE_CODE_OAUTH_TOKEN" $ANTHROPIC_BASE_URL/v1/messages'
    project.strict(agent="claude")
    script = f"{ask}; touch $OUT/held; until [ -e $OUT/go ]; do sleep 0.02; done; {ask}; "
    script += "cat /proc/[0-9]*/environ ~/.claude/.cred* > $OUT/seen"
    outside = (
        f'(until [ -e {project.out}/held ]; do sleep 0.02; done; mv {renewed} {file}; touch {project.out}/go) & "$@"'
    )
    project.network.enter += ["timeout", "60", "sh", "-c", outside, "sh"]

    project.run(script)

    assert [each["authorization"] for each in project.network.requests] == ["Bearer dummy-first", "Bearer dummy-second"]
    seen = (project.out / "seen").read_text()
    assert ("CLAUDE_CODE_OAUTH_TOKEN=stand-in" in seen, "dummy-" in seen) == (True, False)


def test_a_login_is_renewed_once_and_never_by_a_program_of_the_repository(tmp_path):
    (file := tmp_path / "login").write_text(login("old", 10))
    planted = program(tmp_path / "repository/bin/claude", f"echo planted >> {tmp_path}/runs")
    real = program(tmp_path / "bin/claude", f"echo real >> {tmp_path}/runs; sleep 0.1; echo '{login('new')}' > {file}")
    operator = {"PATH": f"{planted.parent}:.:{real.parent}:/usr/bin:/bin"}
    saved = saved_login("claude", file, [str(planted)], operator, [tmp_path / "repository"])

    with ThreadPoolExecutor() as pool:
        tokens = [token.access_token for token in pool.map(Login.token, [Login(saved) for _ in range(3)])]

    assert (tokens, (tmp_path / "runs").read_text()) == (["new"] * 3, "real\n")


def test_codexs_provider_keeps_its_query_and_its_headers(project, monkeypatch):
    settings = (
        f'model_provider = "p"\n[model_providers.p]\nbase_url = "http://model.test:{PORT}/openai"\nenv_key = "K"\n'
    )
    settings += 'query_params = {api-version = "1"}\nhttp_headers = {X-A = "a"}\nenv_http_headers = {X-B = "B"}\n'
    project.at_home(".codex/config.toml", settings)
    monkeypatch.setenv("K", "dummy-key")
    monkeypatch.setenv("B", "dummy-header")
    project.strict(agent="codex")

    project.run("curl -fsS -d {} $OPENAI_BASE_URL/responses; cat /proc/[0-9]*/environ ~/.codex/*.toml > $OUT/seen")

    [sent] = project.network.requests
    assert [sent[name] for name in ("path", "x-a", "x-b")] == ["/openai/responses?api-version=1", "a", "dummy-header"]
    assert "dummy-" not in (project.out / "seen").read_text()


def access_of(agent, **variables):
    environment = {"HOME": str(Path.home()), "PATH": os.environ["PATH"], **variables}
    return checked_access(TeamSettings(agent=agent, slots=1, sandbox="strict"), environment)[0], environment


def with_codex_login(plan="plus", settings=""):
    (folder := Path.home() / ".codex").mkdir()
    (folder / "auth.json").write_text(json.dumps(login_api.codex_login("dummy", plan=plan)))
    (folder / "config.toml").write_text(settings)
    return access_of("codex")[0]


@pytest.mark.parametrize(
    ("plan", "upstream"), [("plus", "https://chatgpt.com/backend-api/codex"), ("enterprise", None)]
)
def test_only_a_personal_chatgpt_login_is_held_by_the_gateway(plan, upstream):
    access = with_codex_login(plan)

    assert (access.upstream, access.keeps_login, access.login.name) == (upstream, bool(upstream), "auth.json")


def test_a_chatgpt_login_goes_neither_to_another_provider_nor_to_its_agent():
    access = with_codex_login(settings='model_provider = "p"\n[model_providers.p]\nbase_url = "https://other.test"\n')

    assert (access.upstream, access.login) == ("https://other.test", None)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"tokens": 1}', '{"tokens": {"access_token": 1}}', '{"access_token": "a\\n"}']
)
@pytest.mark.parametrize("cli", ["claude", "codex", "gemini"])
def test_a_damaged_login_file_gives_no_token(tmp_path, cli, text):
    (tmp_path / "login").write_text(text)

    assert read_token(cli, tmp_path / "login") is None


def test_openais_project_goes_to_openai_alone():
    variables = {"OPENAI_API_KEY": "dummy", "OPENAI_PROJECT": "shop"}

    assert access_of("codex", **variables)[0].provider.headers == {"openai-project": "shop"}
    assert access_of("codex", **variables, OPENAI_BASE_URL="https://other.test/v1")[0].provider.headers == {}


def test_gemini_keeps_vertex_and_the_model_in_settings_with_comments(tmp_path):
    (Path.home() / ".gemini").mkdir()
    (Path.home() / ".gemini/settings.json").write_text('{ // mine\n"model": /* "x" */ {"name": "a//b"}}')
    access, environment = access_of("gemini", GOOGLE_GENAI_USE_VERTEXAI="true", GEMINI_API_KEY="of-another-api")

    home.furnish(tmp_path, environment, access)

    written = json.loads((tmp_path / ".gemini/settings.json").read_text())
    assert (written["model"], written["security"]["auth"]) == ({"name": "a//b"}, {"selectedType": "vertex-ai"})
    assert (access.upstream, access.key) == (None, "")


def test_claude_fetches_without_asking_its_vendor(tmp_path):
    access, environment = access_of("claude", ANTHROPIC_API_KEY="dummy")

    home.furnish(tmp_path, environment, access)

    assert json.loads((tmp_path / ".claude/settings.json").read_text())["skipWebFetchPreflight"] is True
