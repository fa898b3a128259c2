import json
import os
import shutil
import socket
import sys
import tempfile

import pytest

from tests.agents.replaying import deaths
from tests.support import login_api
from tests.support.own_network import ADDRESS, OTHER_PORT, PORT, TOKENS
from tests.support.workspace import eventually

KEY = "dummy-key-of-the-operator"
GET = "curl -fsS -m 20"
ASK = f'{GET} -d {{}} -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1/messages'


@pytest.fixture
def keyed(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://model.test:{PORT}/base")
    monkeypatch.setenv("COPY", f"the key is {KEY}")
    project.strict(env=["ANTHROPIC_API_KEY", "COPY"])
    return project


def test_it_reaches_what_is_listed_and_nothing_else(project):
    project.strict(ports=[OTHER_PORT])
    tries = {
        "listed": f"{GET} http://listed.test:{PORT}/hello",
        "tunnel": f"{GET} --proxytunnel http://listed.test:{PORT}/hello",
        "port": f"{GET} http://localhost:{OTHER_PORT}/hello",
        "unlisted": f"curl -sS http://unlisted.test:{PORT}/hello | tee $OUT/told | grep hello",
        "unlisted-tunnel": f"{GET} --proxytunnel http://unlisted.test:{OTHER_PORT}/hello",
        "other-port": f"{GET} http://127.0.0.1:{PORT}/hello",
        "round-the-proxy": f"{GET} --noproxy '*' http://listed.test:{PORT}/hello",
    }

    assert project.could(tries) == ["listed", "tunnel", "port"]
    assert len(project.network.requests) == 3
    assert f"unlisted.test:{OTHER_PORT}  it is not listed; add unlisted.test" in project.ws.cli("show", "t").out
    assert "add unlisted.test to teams.dev.hosts" in (project.out / "told").read_text()
    assert f"- `listed.test`\n- `{ADDRESS}`\n- `localhost:{OTHER_PORT}`" in project.prompt(1)


def test_the_agent_holds_a_stand_in_and_checks_hold_nothing(keyed):
    look = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline"
    keyed.ws.configure(repository={"setup": [["sh", "-c", f"{look} > {keyed.out}/setup; env > {keyed.out}/setup-env"]]})
    verify = [["sh", "-c", f"{look} > {keyed.out}/verify; env > {keyed.out}/verify-env"]]

    shown = keyed.run(f"{look} > $OUT/agent; {ASK}; {ASK}; touch src/new", verify=verify)

    assert (shown["state"], shown["tokens"]) == ("done", 2 * TOKENS)
    assert [(each["path"], each["x-api-key"]) for each in keyed.network.requests] == [("/base/v1/messages", KEY)] * 2
    assert "ANTHROPIC_API_KEY=stand-in" in (keyed.out / "agent").read_text()
    assert not any("ANTHROPIC" in (keyed.out / name).read_text() for name in ("setup-env", "verify-env"))
    written = [path for folder in (keyed.out, keyed.root) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in written if KEY.encode() in path.read_bytes()]


def test_with_no_reconciler_running_it_is_served_and_stopped_at_its_budget(keyed):
    script = f"until [ -e $OUT/go ]; do sleep 0.02; done; for n in 1 2 3 4 5 6; do {ASK} || :; done; touch $OUT/over"
    file = keyed.task_file("t", f"touch $OUT/held; {script}", token_budget=3 * TOKENS)
    keyed.network.reconcile(keyed.ws, "dispatch", file, "--team", "dev")
    eventually(lambda: (keyed.out / "held").exists() or keyed.network.reconcile(keyed.ws, "tick") is None)

    (keyed.out / "go").touch()
    eventually((keyed.out / "over").exists)

    assert len(keyed.network.requests) == 3
    shown = keyed.settled()
    assert (shown["state"], shown["tokens"]) == ("failed", 3 * TOKENS)
    assert "retry t --budget" in shown["reason"]


def test_the_home_folder_is_hidden_apart_from_what_is_named_or_needed(project, monkeypatch):
    for name in (".ssh/id_dummy", ".cargo/credentials.toml", ".claude/projects/other.jsonl", "notes/a", "data/a"):
        project.at_home(name, "private\n")
    project.at_home("tools/lib/node_modules/tool/run", '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/part"\n', 0o755)
    project.at_home("tools/lib/node_modules/tool/part", "")
    project.at_home(".cargo/bin/other-tool", "#!/bin/sh\n", 0o755)
    npm = "registry=http://me:private@listed.test/\n//listed.test/:_authToken=private\ncafile = ~/notes/ca.pem\n"
    project.at_home(".npmrc", npm)
    project.at_home("notes/ca.pem", "")
    (project.home / ".cargo/bin/tool").symlink_to(project.home / "tools/lib/node_modules/tool/run")
    (project.home / "link").symlink_to("data")
    monkeypatch.setenv("PATH", f"{project.home}/.cargo/bin:/usr/bin:/bin")
    project.git("remote", "add", "origin", "https://me:private@unlisted.test/r.git")
    project.strict(readable=["~/link"])
    tries = {
        "ssh": "test -e ~/.ssh",
        "credentials": "test -e ~/.cargo/credentials.toml",
        "sessions": "test -e ~/.claude/projects",
        "notes": "test -e ~/notes/a",
        "token": "grep private ~/.npmrc",
        "remote": f"grep private {project.root}/.git/config",
        "change-readable": "touch ~/link/a",
        "change-tool": "touch ~/.cargo/bin/new",
        "registry": "grep http://listed.test/ ~/.npmrc && cat ~/notes/ca.pem",
        "readable": "cat ~/link/a",
        "tools": "tool && other-tool",
        "history": "git log -p && git commit --allow-empty -m mine",
        "plant": "mkdir -p ~/.claude && echo {} > ~/.claude/settings.json && touch ~/.profile",
    }

    assert project.could(tries) == ["registry", "readable", "tools", "history", "plant"]
    assert not any((project.home / name).exists() for name in (".claude/settings.json", ".profile"))
    assert project.could({"earlier": "test -e ~/.profile"}, name="other") == []


def test_a_link_left_in_the_private_home_leads_none_of_our_writes_outside(project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    project.ws.configure(limits={"attempts_per_step": 2})
    project.at_home(".pip/pip.conf", "[global]\nindex-url = http://listed.test/simple\n")
    first = f"rm -r ~/.config; ln -s {outside} ~/.config; touch ~/kept; {GET} http://unlisted.test; exit 1"

    shown = project.run(f"[ $RECONCILE_ATTEMPT = 2 ] || {{ {first}; }}; cat ~/kept ~/.config/pip/pip.conf > src/c")

    assert (shown["state"], list(outside.iterdir())) == ("done", [])
    assert "refused these:\n\n- `unlisted.test:80`" in project.prompt(2)


def test_a_socket_of_the_machine_cannot_be_reached(project):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        listen = f"import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('{folder}/s'); s.listen(); "
        reconcile = "import subprocess; sys.exit(subprocess.call(sys.argv[1:]))"
        project.network.enter += [sys.executable, "-c", listen + reconcile]
        connect = f"{sys.executable} -c \"import socket; socket.socket({int(socket.AF_UNIX)}).connect('{folder}/s')\""

        assert project.could({"sees": f"test -e {folder}/s", "connects": connect}) == []


def test_a_check_that_is_refused_a_host_names_the_setting_that_admits_it(project):
    shown = project.run("touch src/new", verify=[[*GET.split(), f"http://unlisted.test:{PORT}/hello"]])

    assert "add unlisted.test to teams.dev.hosts" in shown["reason"]
    assert [each["host"] for each in shown["refused_hosts"]] == [f"unlisted.test:{PORT}"]
    assert project.network.requests == []

    project.strict(hosts=["unlisted.test", ADDRESS])
    project.network.reconcile(project.ws, "retry", "t", "--checks-only")
    project.network.reconcile(project.ws, "watch", "--until-idle")
    assert (project.ws.state("t"), project.ws.show("t")["attempt"]) == ("done", 1)


@pytest.mark.parametrize("trouble", ["network", "proxy"])
def test_where_it_cannot_be_had_the_task_waits_and_says_why(project, monkeypatch, trouble):
    if trouble == "proxy":
        monkeypatch.setenv("HTTPS_PROXY", "socks5://proxy.test")
    else:
        refuse = 'case "$*" in *--unshare-net*) echo "bwrap: loopback: Failed RTM_NEWADDR" >&2; exit 1; esac'
        program = project.at_home("bin/bwrap", f'#!/bin/sh\n{refuse}\nexec {shutil.which("bwrap")} "$@"\n', 0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    why = {"network": "RTM_NEWADDR", "proxy": "HTTPS_PROXY"}[trouble]

    project.ws.configure(repository={"setup": [["touch", str(project.out / "ran")]]})
    project.start("touch $OUT/ran")

    project.ws.tick_until(lambda: why in project.ws.show("t")["reason"] and project.ws.state("t") == "queued")
    assert not (project.out / "ran").exists()
    assert any(
        why in each["detail"] for each in project.ws.json("doctor", code=1)["checks"] if "strict" in each["name"]
    )


def test_checks_wait_too_while_it_cannot_be_had(project):
    project.ws.configure(env_file="keys.env")
    project.ws.write("keys.env", "")
    script = "touch $OUT/began; until [ -e $OUT/go ]; do sleep 0.02; done; touch src/new"
    project.start(script, verify=[["touch", str(project.out / "verified")]])
    project.ws.tick_until((project.out / "began").exists)

    project.ws.write("keys.env", "HTTPS_PROXY=socks5://proxy.test\n")
    (project.out / "go").touch()

    project.ws.tick_until(lambda: project.ws.state("t") in ("blocked", "escalated", "done"))
    assert (project.ws.state("t"), (project.out / "verified").exists()) == ("blocked", False)
    assert "HTTPS_PROXY" in project.ws.show("t")["reason"]
    project.ws.write("keys.env", "")
    project.ws.tick_until(lambda: project.ws.state("t") == "done")


def test_doctor_says_what_a_login_and_other_secrets_leave_exposed(project, monkeypatch):
    login = project.at_home(".codex/auth.json", json.dumps(login_api.codex_login("dummy", plan="enterprise")))
    monkeypatch.setenv("NPM_TOKEN", "dummy")
    project.strict(agent="codex", command=["true"], env=["NPM_TOKEN"])

    said = " ".join(each["detail"] for each in project.ws.json("doctor", code=None)["checks"])

    assert f"the agent can read and replace {login}" in said
    assert "can read NPM_TOKEN" in said


def test_work_without_a_scope_is_confined_too(keyed):
    script = f"env > $OUT/env && cat src/b.txt && ! touch reconciler.yaml && ! test -e state/ledger.jsonl && {ASK}"
    keyed.ws.pipeline({"id": "plan", "target_team": "dev", "task_desc": f"$ {script}", "allow_no_scope": True})

    keyed.network.reconcile(keyed.ws, "run", "p", "--wait")

    shown = keyed.ws.show("p-1.plan")
    assert (shown["state"], shown["tokens"]) == ("done", TOKENS)
    assert KEY not in (keyed.out / "env").read_text()


@pytest.mark.parametrize("kind", ["disk", "memory"])
def test_an_agent_that_fills_its_tmp_is_stopped_with_that_cause(project, kind):
    project.strict(resources={f"{kind}_mb": 60, "processes": 20})

    shown = project.run("head -c 70000000 /dev/zero > /tmp/big; sleep 60")

    assert f"resources.{kind}_mb" in shown["reason"]
    assert deaths(project.ws) == [f"{kind}_limit"]


@pytest.mark.parametrize(
    ("command", "state", "cause"),
    [(["no-such-agent"], "queued", "no_program"), (["sh", "-c", "exec no-such-tool"], "failed", "error_crash")],
)
def test_a_missing_agent_spends_no_attempt_but_a_mistake_in_its_script_does(project, command, state, cause):
    project.strict(command=command)
    project.ws.configure(limits={"attempts_per_step": 1, "retry_delay_seconds": 600})

    project.network.reconcile(project.ws, "dispatch", project.task_file("t", "true"), "--team", "dev")
    eventually(lambda: project.network.reconcile(project.ws) and project.ws.show("t")["state"] == state)

    assert deaths(project.ws) == [cause]


@pytest.mark.parametrize(("megabytes", "state"), [(12, "done"), (30, "failed")])
def test_the_disk_limit_of_setup_comes_on_top_of_what_the_target_installs(project, megabytes, state):
    project.strict(resources={"disk_mb": 5})
    project.commit({"src/size": "10M"})
    setup = [["sh", "-c", "head -c $(cat src/size) /dev/zero >installed.log"]]
    project.ws.configure(repository={"setup": setup}, limits={"attempts_per_step": 1})

    shown = project.run(f"chmod -R u+w .; printf {megabytes}M >src/size", verify=[["true"]])

    assert shown["state"] == state
    assert ("resources.disk_mb" in shown["reason"]) == (state == "failed")


def test_a_check_is_held_to_the_teams_resources(project):
    project.strict(resources={"disk_mb": 5})

    shown = project.run("touch src/new", verify=[["sh", "-c", "head -c 9000000 /dev/zero > big; sleep 60"]])

    assert "was stopped, since it wrote more than 5 MB of files (resources.disk_mb)" in shown["reason"]


def test_what_a_task_downloads_into_its_home_goes_with_it(project):
    (project.out / "kept").touch()

    project.run("mkdir -p ~/.nuget ~/.claude; touch ~/.nuget/a src/new; ln -s $OUT ~/link")
    project.ws.settle()

    assert (os.listdir(project.root / "state/exchange/t@home"), (project.out / "kept").exists()) == ([".claude"], True)
