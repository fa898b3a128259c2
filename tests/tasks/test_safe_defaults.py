"""The rules that keep a default from losing work, spending blindly or landing what was not checked."""

import pytest

from reconciler.checks.model.baseline import CheckBaseline
from reconciler.checks.model.evidence import CheckRun
from reconciler.checks.model.jobs import Checked, Verify
from reconciler.config.values import replace
from reconciler.core.workspace import LowDisk
from reconciler.errors import Refused
from reconciler.merge.model.jobs import Integrate, Integrated, Land, TargetMoved, Trim
from reconciler.people.controllers.attention import needs_you
from reconciler.people.controllers.decisions import Pause
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.preparation import Prepare, Prepared
from reconciler.tasks.model.report import AttemptStatus, Report
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.usage import Usage

SUITE, OWN, LINT = ("suite",), ("own",), ("lint",)
AGENT = {"command": ["agent"], "slots": 9}


def freeze_as_the_last_release_did(planner, name="t", **terms):
    task = planner.store.records.need(Task, name)
    planner.store.records.put(replace(task, terms=replace(task.terms, verify=(), **terms)))


@pytest.mark.parametrize(
    ("fields", "commands"),
    [
        ({}, (LINT, SUITE)),
        ({"verify": ()}, (LINT, SUITE)),
        ({"verify": (OWN, SUITE)}, (LINT, SUITE, OWN)),
        ({"verify": (OWN,), "replace_verify": True}, (LINT, OWN)),
    ],
)
def test_a_tasks_verify_adds_to_the_repositorys(planner, fields, commands):
    planner.configure(repository={"verify": [SUITE], "required_verify": [LINT]})
    planner.dispatch(**fields)

    assert planner.task().verify_commands == commands
    assert bool(planner.task().change.caveats) == ("replace_verify" in fields)


def test_work_in_flight_keeps_its_verify_and_its_sandbox_until_it_is_retried(planner):
    planner.configure(teams={"a": AGENT}, repository={"verify": [SUITE]})
    planner.submit(Pause())
    planner.dispatch(verify=(OWN,), attempts=1)
    freeze_as_the_last_release_did(planner, sandboxes={"a": "auto"}, default_sandboxes=())
    planner.submit(Pause(paused=False))
    assert (planner.task().verify_commands, planner.task().last_attempt.settings.sandbox) == ((OWN,), "auto")

    planner.end_attempt(cause="error_crash")
    planner.finish_shelving()
    reply = planner.submit(Retry("t"))

    assert (planner.task().verify_commands, planner.task().last_attempt.settings.sandbox) == ((SUITE, OWN), "strict")
    assert "teams.a.sandbox was auto, and is now strict" in reply


def test_a_failure_of_the_tasks_own_verify_alone_is_never_the_targets(planner):
    planner.configure(repository={"verify": [SUITE]})
    planner.dispatch(verify=(OWN,))
    planner.work()
    planner.integrate()
    passed = CheckRun(stage="verify", tree="t-tree", command="suite", exit_code=0)
    planner.end_job(Verify, Checked(checks=(passed, replace(passed, command="own", exit_code=1, failure="no"))))

    assert planner.task().attempt == 2
    assert not [job for job in planner.owed if isinstance(job, CheckBaseline)]


@pytest.mark.parametrize(
    ("policy", "tiered", "state"),
    [
        ("tiered", {}, "awaiting_approval"),
        ("tiered", {"min_evidence": "unchecked"}, "landing"),
        ("auto", {}, "landing"),
    ],
)
def test_tiered_asks_about_a_change_that_passed_no_check(planner, policy, tiered, state):
    planner.configure(repository={"tiered": tiered})
    planner.dispatch(policy=policy)
    planner.work()
    if planner.state() == "integrating":
        planner.integrate()

    assert planner.state() == state
    assert "low risk" not in str(planner.task().reason)


def lose_a_race(planner, name="t", path="CHANGES"):
    planner.work(name)
    planner.end_job(Integrate, Integrated(target_sha="newer", conflicts=(path,)), name)


def test_a_lost_race_spends_no_attempt_within_a_bound(planner):
    planner.configure(repository={"verify": [SUITE]}, limits={"attempts_per_step": 1, "task_tokens": 1000})
    planner.dispatch()
    for _ in range(10):
        lose_a_race(planner)
    assert (planner.state(), planner.task().round.failures) == ("starting", 0)

    lose_a_race(planner)

    assert planner.task().outcome.state == "failed"


def test_tasks_that_lost_a_race_for_one_file_take_turns(planner):
    planner.configure(repository={"verify": [SUITE]})
    for name, path in (("t", "CHANGES"), ("u", "CHANGES"), ("v", "other")):
        planner.dispatch(name)
        lose_a_race(planner, name, path)
    assert [planner.state(name) for name in "tuv"] == ["starting", "queued", "starting"]
    assert "t resolves its conflict in CHANGES" in planner.waits_for("u")

    planner.work()
    planner.integrate()
    planner.verify()
    planner.end_job(Land, TargetMoved(commit="t-merge"))

    assert planner.state("u") == "starting"


@pytest.mark.parametrize(("attempts", "starts"), [(1, 1), (2, 2)])
@pytest.mark.parametrize("mishap", ["conflict", "full disk"])
def test_a_command_with_one_attempt_is_not_run_again_for_free(planner, mishap, attempts, starts):
    planner.configure(repository={"verify": [SUITE]})
    planner.dispatch(prompt_digest=None, command=("invoice",), attempts=attempts)
    if mishap == "conflict":
        lose_a_race(planner)
    else:
        planner.end_job(Prepare, Prepared(base="tip"))
        planner.answers[LowDisk, ""] = "the disk is full"
        planner.end_attempt(cause="error_crash")
        del planner.answers[LowDisk, ""]
        planner.settle()

    assert planner.task().attempt == starts


def test_a_dead_login_holds_the_team_all_night_with_one_notice(planner):
    names = [f"t{number}" for number in range(6)]
    for name in names:
        planner.dispatch(name, policy=None)
    for _ in range(12):
        for name in names:
            planner.end_attempt(name, "authentication")
        assert "is not logged in" in planner.waits_for("t0")
        planner.now += 3000
        planner.settle()
    for name in names:
        planner.end_attempt(name, "authentication")

    planner.submit(Pause(paused=False))
    for name in names:
        planner.end_attempt(name)

    assert {planner.state(name) for name in names} == {"done"}
    assert (len(planner.told("outage")), planner.told("escalation")) == (1, [])


@pytest.mark.parametrize(
    ("agent", "ending", "waits"),
    [
        ("command", {"usage": Usage(tokens=10)}, True),
        ("codex", {"usage": Usage(tokens=10), "cause": "error_crash"}, True),
        ("claude", {"usage": Usage(tokens=10)}, True),
        ("claude", {"usage": Usage(tokens=10), "cause": "timeout"}, False),
        ("claude", {"usage": Usage(tokens=10, cost_usd=0.1)}, False),
        ("command", {"usage": Usage(tokens=10), "report": Report(cost_usd=0)}, False),
        ("command", {"ran_s": 5}, False),
    ],
)
def test_a_team_whose_cost_is_unknown_waits_under_a_limit_in_dollars(planner, agent, ending, waits):
    limits = {"daily_usd": 5, "task_tokens": 1000}
    planner.configure(teams={"a": AGENT | {"agent": agent}, "b": AGENT}, limits=limits)
    planner.dispatch(policy=None)
    planner.end_attempt(**ending)
    planner.now += 86400
    planner.dispatch("u", policy=None)
    planner.dispatch("pooled", policy=None, pool=("a", "b"))

    assert (planner.state("u") == "queued", len(planner.told("budget"))) == (waits, waits)
    assert ("`prices`" in planner.waits_for("u"), planner.task("pooled").team) == (waits, "ab"[waits])

    planner.configure(teams={"a": AGENT | {"agent": agent, "prices": {"input": 1, "output": 1}}})
    planner.settle()
    assert planner.state("u") == "starting"


def test_a_team_waits_as_soon_as_a_running_agent_reports_tokens_and_no_cost(planner):
    planner.configure(limits={"daily_usd": 5, "task_tokens": 1000})
    planner.dispatch(policy=None)
    planner.statuses["t@1"] = AttemptStatus(phase="running", usage=Usage(tokens=10))
    planner.end_job(Prepare, Prepared())
    planner.dispatch("u", policy=None)

    assert (planner.state(), planner.state("u")) == ("running", "queued")


@pytest.mark.parametrize(
    ("team", "waits"), [(AGENT, True), (AGENT | {"sandbox": "auto"}, False), ({"agent": "external"}, False)]
)
def test_a_prompt_with_no_scope_waits_until_its_team_names_a_sandbox(planner, team, waits):
    planner.configure(teams={"a": team})
    planner.dispatch(policy=None, needs_named_sandbox=True)

    assert (planner.state() == "queued", "`sandbox: auto`" in planner.waits_for("t")) == (waits, waits)


def test_a_change_in_line_gives_up_its_dependencies(planner):
    planner.configure(repository={"setup": [["install"]], "verify": [SUITE]})
    for name in "tu":
        planner.dispatch(name)
        planner.work(name)

    assert [job.work.id for job in planner.owed if isinstance(job, Trim)] == ["u"]


def test_after_the_disk_has_filled_half_as_many_tasks_work_at_once(planner):
    for name in "tuvw":
        planner.dispatch(name)
    planner.answers[LowDisk, ""] = "the disk is full"
    for name in "tuvw":
        planner.end_attempt(name, "error_crash")
    assert sorted(job.work.id for job in planner.owed if isinstance(job, Trim)) == list("tuvw")

    del planner.answers[LowDisk, ""]
    planner.settle()
    assert [planner.state(name) for name in "tuvw"] == ["starting", "starting", "queued", "queued"]

    planner.now += 3600
    planner.settle()
    assert {planner.state(name) for name in "tuvw"} == {"starting"}


@pytest.mark.parametrize(
    ("named", "cause", "mode"),
    [({}, "no_sandbox", "off"), ({}, "outage", "strict"), ({"sandbox": "strict"}, "no_sandbox", "strict")],
)
def test_opting_out_reaches_only_a_task_that_never_got_the_default_sandbox(planner, named, cause, mode):
    planner.configure(teams={"a": AGENT | named})
    planner.dispatch()
    planner.end_attempt(cause=cause)

    planner.configure(teams={"a": AGENT | {"sandbox": "off"}})
    planner.submit(Pause(paused=False))

    assert (planner.task().attempt, planner.task().last_attempt.settings.sandbox) == (2, mode)


def test_retry_frees_a_waiting_task_from_a_sandbox_that_its_team_had_named(planner):
    planner.configure(teams={"a": AGENT | {"sandbox": "strict"}})
    planner.dispatch()
    planner.end_attempt(cause="no_sandbox")
    with pytest.raises(Refused, match="is queued"):
        planner.submit(Retry("t"))

    planner.configure(teams={"a": AGENT | {"sandbox": "auto"}})
    assert [need.actions[0].command for need in needs_you(planner.world())] == ["reconcile retry t"]
    assert "reconcile retry t" in planner.waits_for("t")
    assert "was strict, and is now auto" in planner.submit(Retry("t"))

    assert (planner.state(), planner.task().last_attempt.settings.sandbox) == ("starting", "auto")


@pytest.mark.parametrize(("cause", "listed"), [("authentication", True), ("no_sandbox", True), ("outage", False)])
def test_a_wait_that_only_a_person_can_end_needs_you_once_for_all_its_tasks(planner, cause, listed):
    planner.dispatch(policy=None)
    planner.end_attempt(cause=cause)
    planner.dispatch("u", policy=None)

    needs = [(need.id, need.actions[0].command, need.evidence) for need in needs_you(planner.world())]
    assert needs == ([("t", "reconcile resume", ("Also waiting: u",))] if listed else [])

    planner.submit(Pause(paused=False))
    assert needs_you(planner.world()) == []


def test_a_limit_in_dollars_that_is_set_later_holds_the_team_with_one_notice(planner):
    planner.dispatch(policy=None)
    planner.end_attempt(usage=Usage(tokens=10))
    assert planner.told("budget") == []

    planner.configure(limits={"daily_usd": 5, "task_tokens": 1000})
    for name in "uv":
        planner.dispatch(name, policy=None)

    assert ["`prices`" in text for text in planner.told("budget")] == [True]
    assert [need.id for need in needs_you(planner.world())] == ["u"]
