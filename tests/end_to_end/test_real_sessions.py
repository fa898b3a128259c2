"""The makers' own CLIs go on with their sessions, against a scripted model API."""

import json

import pytest

from reconciler.agents.dialects import CLIS
from tests.agents.replaying import deaths
from tests.support.model_api import PORT, TOKENS, error
from tests.support.real_agents import prepare, sample, shell, thorough

SETTLE = "reconcile watch --until-idle"
HALF, REST = "echo half > src/half.txt", "echo rest > src/rest.txt"
ASKS = """echo '{"status": "needs_input", "question": "Which word?"}' > "$RECONCILE_RESULT\""""


@pytest.mark.parametrize("name", sample("codex", of=CLIS))
def test_after_an_answer_and_a_failed_check(ws, name):
    script = [shell(name, ASKS), {"text": "I wonder."}, shell(name, HALF), {"text": "First try."}]
    script += [shell(name, REST), {"text": "Second try."}]
    project, agent, task = prepare(ws, name, script, attempts=2, verify=[["test", "-e", "src/rest.txt"]])
    steps = f"reconcile dispatch {task} --team dev; {SETTLE}; reconcile answer t 'Say @job'; {SETTLE}"
    print(agent.in_shell(ws, steps).stdout)

    assert (project.read("src/half.txt"), project.read("src/rest.txt")) == ("half", "rest")
    assert (ws.show("t")["attempt"], ws.show("t")["tokens"]) == (3, 6 * TOKENS)
    last = json.dumps(agent.requests[-1])
    assert all(words in last for words in ("I wonder.", "Say @job", "First try.", "test -e src/rest.txt"))
    assert (last.count("Add a greeting."), last.count("nightly")) == (1, 0)


@thorough
@pytest.mark.parametrize("name", CLIS)
def test_after_a_usage_limit_and_a_revision(ws, name):
    limit = error(429, "rate_limit_error", "Slow down.")
    script = [shell(name, HALF), limit, {"text": "First try."}, shell(name, REST), {"text": "Second try."}]
    project, agent, task = prepare(ws, name, script, scope={"merge_policy": "manual"})
    ws.configure(watchdog={"usage_limit_pause_seconds": 1})
    agent.without_retries()
    steps = f"""reconcile dispatch {task} --team dev; {SETTLE}; sleep 1; {SETTLE}
        reconcile revise t --note 'Add the rest'; {SETTLE}; reconcile approve t; {SETTLE}"""
    print(agent.in_shell(ws, steps))

    assert (project.read("src/half.txt"), project.read("src/rest.txt")) == ("half", "rest")
    assert (deaths(ws), ws.show("t")["tokens"]) == (["usage_limit"], 4 * TOKENS)
    last = json.dumps(agent.requests[-1])
    assert all(words in last for words in (HALF, "First try.", "Add the rest"))
    assert last.count("Add a greeting.") == 1


@thorough
@pytest.mark.parametrize("name", CLIS)
def test_after_an_edit_while_it_runs(ws, name):
    script = [shell(name, HALF), shell(name, "touch src/held; sleep 100"), shell(name, REST), {"text": "Done."}]
    project, agent, task = prepare(ws, name, script)
    new = ws.task_file("new", "Add a farewell.")
    steps = f"""reconcile dispatch {task} --team dev
        for _ in $(seq 400); do [ -e state/clones/t/src/held ] && break; sleep 0.2; done
        reconcile edit t --file {new} --note 'Be brief'; {SETTLE}"""
    print(agent.in_shell(ws, steps))

    assert (project.read("src/half.txt"), project.read("src/rest.txt"), deaths(ws)) == ("half", "rest", [])
    last = json.dumps(agent.requests[-1])
    assert all(words in last for words in ("Add a greeting.", HALF, "Add a farewell.", "Be brief"))
    assert ws.show("t")["tokens"] == 4 * TOKENS


@thorough
@pytest.mark.parametrize("name", CLIS)
def test_one_that_is_gone_starts_cold_and_spends_nothing(ws, name):
    script = [shell(name, ASKS), {"text": "I wonder."}, shell(name, HALF), {"text": "Done."}]
    project, agent, task = prepare(ws, name, script)
    forget = "rm -rf ~/.claude/projects ~/.codex/sessions ~/.codex/*.sqlite* ~/.gemini/tmp"
    steps = f"reconcile dispatch {task} --team dev; {SETTLE}; {forget}; reconcile answer t Hi; {SETTLE}"
    print(agent.in_shell(ws, steps).stdout)

    assert (project.landings(), deaths(ws), ws.show("t")["tokens"]) == (["t"], ["resume_failed"], 4 * TOKENS)
    last = json.dumps(agent.requests[-1])
    assert ("Add a greeting." in last, "Which word?" in last, "I wonder." in last) == (True, True, False)


@pytest.mark.parametrize("saved", sample("key", of=("login", "key", "nothing")))
@pytest.mark.parametrize("mode", sample("required", of=("required", "strict", "off")))
def test_codex_takes_the_key_beside_openai_base_url_there_in_a_resumed_session_too(ws, mode, saved):
    script = [shell("codex", HALF), {"text": "First try."}, shell("codex", REST), {"text": "Second try."}]
    team, verify = {"sandbox": mode, "args": ["--sandbox", "danger-full-access"]}, [["test", "-e", "src/rest.txt"]]
    project, agent, task = prepare(ws, "codex", script, team=team, attempts=2, verify=verify)
    agent.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{PORT}/v1"
    (agent.home / ".codex/config.toml").write_text("analytics.enabled = false\nfeatures.plugins = false\n")
    tokens = {"id_token": "e30.e30.e30", "access_token": "dummy-login", "refresh_token": "dummy-login"}
    if login := {"login": {"tokens": tokens}, "key": {"OPENAI_API_KEY": "dummy-saved"}}.get(saved):
        (agent.home / ".codex/auth.json").write_text(json.dumps(login))

    print(agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait").stdout, ws.cli("logs", "t").out)

    assert (project.landings(), set(agent.keys)) == (["t"], {"Bearer dummy"})
    assert "First try." in json.dumps(agent.requests[-1])
