"""Our ACP client under a real supervisor, with a scripted agent."""

import json
import sys

import pytest

from reconciler.process import claims
from tests.agents.replaying import deaths
from tests.support import acp_agent
from tests.support.project import Project
from tests.support.real_agents import thorough
from tests.support.workspace import eventually


def scripted(ws, *turn, answers=None, attempts=1, **team):
    project = Project(ws)
    (project.out / "script").write_text(json.dumps({"turn": turn, "answers": answers or {}}))
    command = [sys.executable, acp_agent.__file__, str(project.out / "script"), str(project.out / "heard")]
    project.team("dev", agent="acp", command=command, **team)
    ws.configure(limits={"attempts_per_step": attempts})
    return project


def heard(project, method=None):
    """The parameters of the client's requests of this method, or else its answers."""
    messages = map(json.loads, (project.out / "heard").read_text().splitlines())
    return [each.get("params") or each["result"] for each in messages if each.get("method") == method]


def test_permission_is_given_once_and_only_within_the_scope(ws):
    refused = [{"write": "ops/job.txt"}, {"write": "../outside"}, {"run": "touch src/no"}, {"run": "echo x > ops/no"}]
    noise = [{"print": "npm warn deprecated"}, {"print": '{"method": "session/update", "params": {}}'}]
    allowed = [{"run": "echo x > src/ran.txt"}, {"write": "src/new.txt"}]
    project = scripted(ws, *refused, *noise, *allowed, {"say": "Done, "}, {"say": "다 했어요."})

    shown = project.run("true", scope={"commands": ["echo"]})

    chosen = [answer["outcome"]["optionId"] for answer in heard(project)]
    assert chosen == ["option-reject_once"] * 4 + ["option-allow_once"] * 2
    assert project.git("diff", "--name-only", "main^", "main").split() == ["src/new.txt", "src/ran.txt"]
    assert ws.lines("memory/reports/t.md") == ["Done, 다 했어요."]
    assert shown["tokens"] == shown["tokens_estimated"] > 0
    assert "refused: " in ws.cli("logs", "t").out


@thorough
def test_a_cancel_reaches_the_agent_before_any_signal(ws):
    project = scripted(ws, {"say": "At work."}, {"wait": True})
    project.start("true")
    eventually(lambda: "At work." in ws.cli("logs", "t", code=None).out)

    ws.cli("cancel", "t")

    assert project.settled()["state"] == "cancelled"
    assert heard(project, "session/cancel") == [{"sessionId": acp_agent.SESSION}]
    assert claims.probe(ws / "state/jobs/t@1").phase == "ended"


@thorough
@pytest.mark.parametrize("gone", [False, True])
def test_a_session_is_loaded_and_one_that_is_gone_spends_nothing(ws, gone):
    answers = {"session/load": {"error": {"code": -32002, "message": "Session unavailable"}}} if gone else {}
    project = scripted(ws, {"write": "src/new.txt"}, {"say": "Done."}, answers=answers, attempts=2)

    shown = project.run("true", verify=[["sh", "-c", "[ $(wc -l < src/new.txt) = 2 ]"]])

    assert (shown["state"], deaths(ws)) == ("done", ["resume_failed"] * gone)
    assert (len(heard(project, "session/load")), len(heard(project, "session/new"))) == (1, 1 + gone)
    assert "earlier turn" not in ws.cli("logs", "t").out


@thorough
@pytest.mark.parametrize(
    ("turn", "answers", "team", "words"),
    [
        ([{"write": "src/new.txt"}, {"exit": 3}], {}, {}, "exit 3"),
        ([{"write": "src/new.txt"}, {"exit": 0}], {}, {}, "exit 1"),
        ([], {"initialize": {"result": {"protocolVersion": 2}}}, {}, "version 2 of the protocol"),
        ([], {}, {"model": "large"}, "no choice of model"),
        ([], {"session/new": {"error": {"code": -32000, "message": "Log in"}}}, {}, "is not logged in (Log in)"),
    ],
)
def test_an_agent_that_cannot_take_its_turn_says_why(ws, turn, answers, team, words):
    project = scripted(ws, *turn, answers=answers, **team)
    assert words in project.run("true")["reason"]
    assert project.landings() == []


@thorough
def test_counts_that_the_protocol_does_not_allow_cost_no_work(ws):
    answer = {"result": {"stopReason": "end_turn", "usage": {"inputTokens": 900, "outputTokens": "many"}}}
    project = scripted(ws, {"write": "src/new.txt"}, answers={"session/prompt": answer})
    assert project.run("true")["state"] == "done"


@thorough
def test_doctor_greets_the_agent_and_gives_it_no_work(ws):
    project = scripted(ws)
    assert "it speaks ACP" in ws.cli("doctor", code=None).out
    assert (len(heard(project, "initialize")), heard(project, "session/new")) == (1, [])


def test_validate_says_that_the_usage_is_partial(ws):
    scripted(ws)
    said = ws.cli("validate")
    assert "its usage is partial" in said.out + said.err
