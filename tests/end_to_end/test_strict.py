"""The makers' CLIs, pip and npm in a strict sandbox, against servers of our own in a network namespace of our own."""

import json
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from reconciler.sandbox import bubblewrap
from tests.sandbox.strict.conftest import network, project  # noqa: F401
from tests.support import login_api, model_api
from tests.support.own_network import PORT
from tests.support.project import Project
from tests.support.real_agents import RealAgent, sample, shell, thorough
from tests.support.workspace import RECONCILE

KEY = "dummy-key-of-the-operator"
_KEYS = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY", "gemini": "GEMINI_API_KEY"}


def strict_agent(ws, name, script):
    if problem := bubblewrap.why_unavailable(strict=True):
        pytest.skip(problem)
    agent, repository = RealAgent(name, ws.root.parent, script), Project(ws)
    agent.env[_KEYS[name]] = KEY
    model = {"model": "gemini-2.5-pro"} if name == "gemini" else {}
    team = {"agent": name, "sandbox": "strict", "writable": [str(repository.out)], **model}
    ws.configure(teams={"dev": team}, limits={"attempts_per_step": 1})
    return agent, repository


def dispatch(ws, agent, **terms):
    file = ws.task_file("t", allowed_resources={"paths": ["src/**"], "merge_policy": "auto"}, **terms)
    done = agent.reconcile(ws, "dispatch", file, "--team", "dev", "--wait")
    print(done.stdout, done.stderr, ws.cli("logs", "t").out)
    return ws.show("t")


def keys_sent(agent):
    return {line.removeprefix("Bearer ") for line in agent.home.with_name("keys").read_text().splitlines()}


@pytest.mark.parametrize("name", sample("claude", "codex", of=_KEYS))
def test_a_cli_lands_a_change_holding_only_the_stand_in(ws, name):
    look = ws.root.with_name("workspace-out") / "seen"
    script = [shell(name, f"echo hello > src/hello.txt; cat /proc/[0-9]*/environ > {look}"), {"text": "Done."}]
    agent, repository = strict_agent(ws, name, script)

    shown = dispatch(ws, agent)

    assert (shown["state"], shown["tokens"], shown["tokens_estimated"]) == ("done", 2 * model_api.TOKENS, 0)
    assert repository.read("src/hello.txt") == "hello"
    assert keys_sent(agent) == {KEY}
    assert b"=stand-in" in look.read_bytes()
    assert KEY.encode() not in look.read_bytes()
    assert not (ws / "state/logs/t@1.egress").read_text().count("refusal")
    assert not list(agent.home.rglob("*.jsonl"))


@thorough
def test_codex_takes_the_base_url_variable_and_a_saved_key(ws):
    agent, _ = strict_agent(ws, "codex", [shell("codex", "touch src/new"), {"text": "Done."}])
    (agent.home / ".codex/config.toml").unlink()
    (agent.home / ".codex/auth.json").write_text(json.dumps({"OPENAI_API_KEY": agent.env.pop("OPENAI_API_KEY")}))
    agent.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{model_api.PORT}/v1"

    assert dispatch(ws, agent)["state"] == "done"
    assert keys_sent(agent) == {KEY}


@thorough
def test_a_subagent_that_codex_leaves_out_of_its_total_is_counted(ws):
    spawn = {
        "tool": ["spawn_agent", {"task_name": "part", "message": model_api.SUBTASK}],
        "subagent": [{"text": "Ok."}],
    }
    agent, _ = strict_agent(ws, "codex", [spawn, shell("codex", "sleep 2; touch src/new"), {"text": "Done."}])

    assert dispatch(ws, agent)["tokens"] == len(agent.requests) * model_api.TOKENS >= 4 * model_api.TOKENS


@thorough
@pytest.mark.parametrize("name", list(_KEYS))
def test_a_cli_gives_up_when_the_gateway_refuses(ws, name):
    agent, _ = strict_agent(ws, name, [shell(name, "true")])

    shown = dispatch(ws, agent, token_budget=2 * model_api.TOKENS)

    assert (shown["state"], len(agent.requests)) == ("failed", 2)
    assert "the token budget is spent" in shown["reason"]


@thorough
@pytest.mark.parametrize("name", list(_KEYS))
def test_a_second_attempt_goes_on_with_the_session_in_the_private_home(ws, name):
    script = [shell(name, "touch src/first"), {"text": "So far."}, shell(name, "touch src/second"), {"text": "Done."}]
    agent, _ = strict_agent(ws, name, script)
    ws.configure(limits={"attempts_per_step": 2})

    shown = dispatch(ws, agent, verify=[["test", "-e", "src/second"]])

    assert (shown["state"], shown["attempt"], shown["tokens"]) == ("done", 2, 4 * model_api.TOKENS)
    assert "touch src/first" in json.dumps(agent.requests[-1])


@thorough
def test_an_acp_agent_is_metered_by_the_gateway(ws):
    agent, _ = strict_agent(ws, "gemini", [shell("gemini", "touch src/new"), {"text": "Done."}])
    command = ["gemini", "--acp", "--skip-trust", "--model", "gemini-2.5-pro"]
    ws.configure(teams={"dev": {"agent": "acp", "command": command, "sandbox": "strict"}})

    shown = dispatch(ws, agent)

    assert (shown["state"], shown["tokens"], shown["tokens_estimated"]) == ("done", 2 * model_api.TOKENS, 0)
    assert keys_sent(agent) == {KEY}


def logged_in_agent(ws, name, script, seconds):
    """Its login lasts for that long, and it has no key."""
    agent, _ = strict_agent(ws, name, script)
    del agent.env[_KEYS[name]]
    place, text = login_api.saved_login(name, "dummy-login", seconds)
    (agent.home / place).parent.mkdir(exist_ok=True)
    (agent.home / place).write_text(text)
    url = f"http://127.0.0.1:{model_api.PORT}"
    if name == "codex":
        (agent.home / ".codex/config.toml").write_text(f'openai_base_url = "{url}/backend-api/codex"\n')
    if name == "gemini":
        (agent.home / ".gemini/settings.json").write_text('{"security": {"auth": {"selectedType": "oauth-personal"}}}')
        agent.env["CODE_ASSIST_ENDPOINT"] = agent.env.pop("GOOGLE_GEMINI_BASE_URL")
    return agent


@pytest.mark.parametrize("name", sample(of=_KEYS))
def test_a_cli_works_with_a_login_that_it_cannot_read(ws, name):
    look = ws.root.with_name("workspace-out") / "seen"
    reads = f"touch src/new; cat /proc/[0-9]*/environ ~/.claude/.cred* ~/.codex/auth* ~/.gemini/oauth* > {look}"
    agent = logged_in_agent(ws, name, [shell(name, reads), {"text": "Done."}], 3600)

    shown = dispatch(ws, agent)

    assert (shown["state"], shown["tokens"], shown["tokens_estimated"]) == ("done", 2 * model_api.TOKENS, 0)
    assert {key.partition(".")[0] for key in keys_sent(agent)} == {"dummy-login"}
    assert (b"=stand-in" in look.read_bytes(), b"dummy-" in look.read_bytes()) == (True, False)
    assert "refusal" not in (ws / "state/logs/t@1.egress").read_text()
    assert name != "codex" or "web__run" in json.dumps(agent.requests[0])


@thorough
def test_gemini_asks_vertex_with_a_key_that_it_cannot_read(ws):
    look = ws.root.with_name("workspace-out") / "seen"
    script = [shell("gemini", f"touch src/new; cat /proc/[0-9]*/environ > {look}"), {"text": "Done."}]
    agent, _ = strict_agent(ws, "gemini", script)
    (agent.home / ".gemini/settings.json").unlink()
    agent.env |= {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "dummy-of-vertex"}
    agent.env["GOOGLE_VERTEX_BASE_URL"] = agent.env.pop("GOOGLE_GEMINI_BASE_URL")

    shown = dispatch(ws, agent)

    assert (shown["state"], shown["tokens"], keys_sent(agent)) == ("done", 2 * model_api.TOKENS, {"dummy-of-vertex"})
    assert b"dummy-" not in look.read_bytes()


@thorough
@pytest.mark.parametrize("sandbox", ["required", "strict"])
@pytest.mark.parametrize("name", list(_KEYS))
def test_a_task_costs_the_same_in_either_sandbox(ws, name, sandbox):
    dropped = [{"drops": True}] * 3 if name == "codex" else []
    script = [*dropped, shell(name, "touch src/new") | {"in_two": True}, {"text": "Done.", "in_two": True}]
    agent, _ = strict_agent(ws, name, script)
    model = {"model": "gemini-2.5-pro"} if name == "gemini" else {}
    ws.configure(teams={"dev": {"agent": name, "sandbox": sandbox, **model}})

    shown = dispatch(ws, agent)

    assert (shown["state"], shown["tokens"], shown["tokens_estimated"]) == ("done", 2 * model_api.TOKENS, 0)


@thorough
@pytest.mark.parametrize("name", list(_KEYS))
def test_a_cli_renews_its_login_outside(ws, tmp_path, name):
    agent = logged_in_agent(ws, name, [shell(name, "touch src/new"), {"text": "Done."}], 235)
    file = ws.task_file("t", allowed_resources={"paths": ["src/**"], "merge_policy": "auto"})
    command = [*RECONCILE, "dispatch", file, "--team", "dev", "--wait"]

    agent.run(sys.executable, login_api.__file__, tmp_path, *command, cwd=ws.root)

    assert (ws.state("t"), keys_sent(agent)) == ("done", {login_api.RENEWED})
    assert (tmp_path / "renewals").read_text().split() == ["dummy-refresh"]


@thorough
def test_maven_goes_through_the_proxy(project):  # noqa: F811
    if not shutil.which("mvn"):
        pytest.skip("Maven is not installed")
    parent, model = (
        "<groupId>g</groupId><artifactId>p</artifactId><version>1</version>",
        "<modelVersion>4.0.0</modelVersion>",
    )
    (folder := project.network.files / "g/p/1").mkdir(parents=True)
    (folder / "p-1.pom").write_text(f"<project>{model}{parent}<packaging>pom</packaging></project>")
    mirror = f"<mirror><id>m</id><mirrorOf>*</mirrorOf><url>http://listed.test:{PORT}/</url></mirror>"
    pom = f"<project>{model}<parent>{parent}</parent><artifactId>a</artifactId></project>"
    project.commit({"pom.xml": pom, "mirror.xml": f"<settings><mirrors>{mirror}</mirrors></settings>"})

    assert project.could({"resolves": "mvn -B -q -gs mirror.xml validate && ls ~/.m2/repository/g"}) == ["resolves"]


def publish(files):
    """A package named `sample`, for each of the two."""
    (folder := files / "simple/sample").mkdir(parents=True)
    with zipfile.ZipFile(folder / "sample-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample.py", "")
        wheel.writestr("sample-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n")
        wheel.writestr("sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("sample-1.0.dist-info/RECORD", "")
    manifest = {"name": "sample", "version": "1.0.0"}
    (files / "package.json").write_text(json.dumps(manifest))
    with tarfile.open(files / "sample.tgz", "w:gz") as archive:
        archive.add(files / "package.json", "package/package.json")
    version = manifest | {"dist": {"tarball": f"http://listed.test:{PORT}/sample.tgz"}}
    (files / "sample").write_text(
        json.dumps(manifest | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})
    )


@pytest.mark.parametrize("manager", ["pip", "npm"])
def test_packages_come_from_a_listed_index_and_from_no_other(project, manager):  # noqa: F811
    if not (shutil.which("npm") if manager == "npm" else Path(sys.executable).with_name("pip").exists()):
        pytest.skip(f"{manager} is not installed")
    publish(project.network.files)
    project.at_home(".npmrc", f"registry=http://listed.test:{PORT}/\n")
    project.at_home(
        ".pip/pip.conf", f"[global]\nindex-url = http://listed.test:{PORT}/simple\ntrusted-host = listed.test"
    )
    pip = f"{sys.executable} -m pip install --disable-pip-version-check --retries 0 --target $(mktemp -d) sample"
    npm = "npm install --no-audit --no-update-notifier --prefix $(mktemp -d) sample"
    other = f"http://unlisted.test:{PORT}"
    tries = {
        "pip": {"listed": pip, "unlisted": f"{pip} --index-url {other}/simple --trusted-host unlisted.test"},
        "npm": {"listed": npm, "unlisted": f"{npm} --registry {other}"},
    }

    assert project.could(tries[manager]) == ["listed"]
    assert {request["host"] for request in project.network.requests} == {f"listed.test:{PORT}"}
    assert "add unlisted.test to teams.dev.hosts" in (project.root / "state/logs/t@1.egress").read_text()
