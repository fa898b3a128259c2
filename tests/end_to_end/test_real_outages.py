"""What keeps the makers' own CLIs from working, through no fault of theirs, and what `doctor` says of it."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from reconciler.agents.dialects import CLIS
from tests.agents.replaying import deaths
from tests.support.model_api import PORT, TOKENS, error
from tests.support.real_agents import PROGRAMS, prepare, sample, shell, thorough

HALF = "echo half > src/half.txt"


def ticks_until(condition):
    return f"for _ in $(seq 200); do $RECONCILE >/dev/null; {condition} && break; sleep 0.3; done"


UNTIL_TOLD = ticks_until("$RECONCILE inbox | grep -q cannot")


@pytest.mark.parametrize("name", sample("claude", of=CLIS))
def test_an_outage_spends_no_attempt_and_clears_by_itself(ws, name):
    overloaded = error(503 if name == "gemini" else 529, "overloaded_error", "Overloaded")
    project, agent, task = prepare(ws, name, [overloaded, shell(name, HALF), {"text": "Done."}])
    agent.without_retries()
    print(agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait").stdout)
    assert (project.landings(), deaths(ws), ws.show("t")["tokens"]) == (["t"], ["outage"], 2 * TOKENS)
    assert len(ws.notices("outage")) == 1
    assert "Add a greeting." in json.dumps(agent.requests[-1])


@thorough
def test_a_program_that_a_tick_cannot_find_is_waited_for(ws):
    project, agent, task = prepare(ws, "claude", [shell("claude", HALF), {"text": "Done."}])
    folder = ws.root.parent / "bin"
    folder.mkdir()
    agent.env["PATH"] = f"{folder}:/usr/bin:/bin"
    steps = f"""reconcile dispatch {task} --team dev; {UNTIL_TOLD}; ln -s {agent.program.resolve()} {folder}/claude
        {ticks_until("[ -e memory/events/t.done ]")}"""
    print(agent.in_shell(ws, steps).stdout)
    assert (project.landings(), set(deaths(ws)), len(ws.notices("outage"))) == (["t"], {"no_program"}, 1)


@thorough
def test_codex_is_held_and_doctor_fails_where_user_namespaces_are_denied(ws):
    _, agent, task = prepare(ws, "codex", [{"text": "Done."}], team={"sandbox": "auto"})
    steps = f"$RECONCILE doctor; echo exit $?; $RECONCILE dispatch {task} --team dev; {UNTIL_TOLD}"
    denied = "bwrap --dev-bind / / --unshare-user --disable-userns --uid 1000 --gid 1000 --cap-drop ALL"
    said = agent.in_shell(ws, f"export RECONCILE; {denied} sh -c {shlex.quote(steps)}").stdout
    assert all(words in said for words in ("own sandbox does not work", "apparmor_parser -r", "exit 1"))
    assert (agent.requests, len(ws.notices("outage")), ws.show("t")["tokens"]) == ([], 1, 0)


@thorough
def test_doctor_fails_for_a_node_that_the_sandbox_hides(ws):
    """fnm puts it on the PATH through a link below /run/user. This one is in a /run of the test's own."""
    _, agent, _ = prepare(ws, "codex", [])
    node = Path(shutil.which("node", path=agent.env["PATH"])).resolve()
    tools = ws.root.parent / "bin"
    tools.mkdir()
    for name in ("bwrap", "git"):
        (tools / name).symlink_to(shutil.which(name))
    (tools / "codex").symlink_to((PROGRAMS / "codex").resolve())
    steps = f"""mount -t tmpfs run /run; link=/run/user/$(id -u)/fnm_multishells/1; mkdir -p $link
        ln -s {node.parent} $link/bin; PATH=$link/bin:{tools} $RECONCILE doctor"""
    said = agent.in_shell(ws, f"export RECONCILE; unshare --mount sh -ec {shlex.quote(steps)} || echo failed").stdout
    assert all(words in said for words in ("does not start in the sandbox", f"put {node.parent} on the PATH", "failed"))


@thorough
def test_codex_sends_the_openai_key_to_its_own_provider(ws):
    project, agent, task = prepare(ws, "codex", [shell("codex", HALF), {"text": "Done."}])
    settings = f'openai_base_url = "http://127.0.0.1:{PORT}/v1"\nanalytics.enabled = false\nfeatures.plugins = false\n'
    (agent.home / ".codex/config.toml").write_text(settings)
    print(agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait").stdout, ws.cli("logs", "t").out)
    assert (project.landings(), set(agent.keys)) == (["t"], {"Bearer dummy"})


@thorough
@pytest.mark.parametrize("name", CLIS)
def test_a_quiet_build_goes_on_and_an_agent_that_hangs_is_stopped(ws, name):
    build = "timeout 20 sh -c 'while :; do head -c 5000000 /dev/zero | cksum >/dev/null; sleep 0.02; done'"
    whole = {"yield_time_ms": 30_000} if name == "codex" else {}
    _, agent, task = prepare(
        ws, name, [shell(name, "sh src/build.sh", **whole), {"stalls": True}], files={"src/build.sh": build}
    )
    ws.configure(watchdog={"stale_seconds": 10})
    print(agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait").stdout)
    assert ([cause[:15] for cause in deaths(ws)], len(agent.requests)) == (["heartbeat_stale"], 2)
