"""A planner's task, between its attempt and its end: its plan is checked, and a person approves it.

A plan with findings goes back to the planner and spends an attempt, as a change that fails its checks does. Once the
plan is cleared the task goes on like any other, and `pipeline/children.py` starts the plan when the task is done.
"""

from reconciler.config.compiled import StepRule, TaskFile
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import TEXT_MAX, clean, notify
from reconciler.core.problems import report_problem
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.input_requests import answer
from reconciler.people.controllers.stepping_in.notes import add_note
from reconciler.people.controllers.stepping_in.questions import await_answer, is_stuck
from reconciler.people.model.dealings import Verb
from reconciler.people.model.input_request import ApprovalFile
from reconciler.pipelines.controllers.runs import id_taken
from reconciler.pipelines.model.plan import CheckPlan, Plan, PlanChecked
from reconciler.pipelines.model.run import Run
from reconciler.tasks.controllers.lifecycle import deliver, end_cancelled, finish, try_again
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import Round, Task, TaskState, ceiling_of, plan_of
from reconciler.tasks.model.usage import Budget


def _job(world: World, task: Task) -> CheckPlan:
    budget = world.records.need(Budget, task.budget)
    terms = world.records.need(Run, task.run or "").all_terms.get(ceiling_of(task).repository)
    left = max(0, budget.limit - budget.usage.tokens)
    return CheckPlan(
        key=task.key,
        planner=task.id,
        attempt_key=task_view(world, task).attempt_key,
        spec=task.spec,
        max_tasks=ceiling_of(task).max_tasks,
        tokens_left=left,
        verify=terms.verify if terms else (),
    )


def _rule(world: World, planned: TaskFile) -> StepRule:
    world.store_blob(planned.text)
    spec = replace(planned.spec, token_estimate=planned.token_budget or 0)
    team = spec.pool[0] if spec.pool else planned.team
    return StepRule(id=planned.id, team=team, spec=spec, needs=planned.depends_on)


def _checked(world: World, task: Task, found: PlanChecked) -> None:
    taken = [f"{each.id}.md: that name is taken; rename it" for each in found.tasks if _is_taken(world, task, each)]
    recalled = f"\n\nThese were the files of your plan:\n\n{found.written}" if found.written else ""
    if task.cancellation:
        end_cancelled(world, task)
    elif findings := [*found.findings, *taken]:
        feedback = "Your plan was not accepted. Write all of it again, without these faults:\n\n" + "\n".join(findings)
        try_again(world, task, Failure(cause=Cause.BAD_PLAN, detail="; ".join(findings[:3])), feedback + recalled)
    elif not found.tasks and is_stuck(task):
        await_answer(world, task)
    else:
        plan = Plan(tasks=tuple(_rule(world, planned) for planned in found.tasks))
        # An attempt that only mends the planner's own change does not ask about the same plan again.
        if task.plan and task.plan.cleared and task.plan.tasks == plan.tasks:
            _go_on(world, task)
        elif why := _why_it_asks(task, plan):
            # If a person sends it back, the next attempt is reminded of what they saw.
            reminded = replace(task.round, feedback=world.store_blob(recalled.strip()))
            _ask(world, world.update(task, plan=plan, round=reminded), why)
        else:
            _go_on(world, world.update(task, plan=replace(plan, cleared=True)))


def _is_taken(world: World, task: Task, planned: TaskFile) -> bool:
    return id_taken(world, f"{task.id}.{planned.id}")


def _not_checked(world: World, task: Task, error: JobError) -> None:
    finish(
        world,
        task,
        TaskState.ESCALATED,
        Reason(cause=Cause.JOB_FAILED, detail=f"its plan could not be checked: {error.text}"),
    )


def _why_it_asks(task: Task, plan: Plan) -> str | None:
    if task.flag:
        return str(task.flag)
    if said_no := [note.by for note in task.notes if note.kind in ("revision", "rejection")]:
        return f"{said_no[-1]} sent back an earlier plan"
    return "a plan needs approval" if plan.tasks and ceiling_of(task).approval else None


def _ask(world: World, task: Task, why: str) -> None:
    plan = plan_of(task)
    way_on = Action(Verb.SHOW, task.id), Action(Verb.APPROVE, task.id)
    world.transition(task, TaskState.AWAITING_APPROVAL, Reason(detail=clean(f"{why} ({plan.size})"), actions=way_on))
    lines, room = [f"{task.id} waits for approval: {why} ({plan.size})"], TEXT_MAX - 1200
    for shown, line in enumerate(plan.lines()):
        if (room := room - len(line) - 1) < 0:
            lines.append(f"... and {len(plan.tasks) - shown} more, which `reconcile show {task.id}` lists")
            break
        lines.append(line)
    notify(world, "approval", task.id, "\n".join(lines))


def _go_on(world: World, task: Task) -> None:
    plan = plan_of(task)
    approved = f", approved by {plan.approved_by}" if plan.approved_by else ""
    deliver(world, task, f"it planned {plan.size}{approved}" if plan.tasks else "it planned no tasks")


def decide_plan(world: World, task: Task, by: str, *, approved: bool, note: str = "") -> None:
    """A person's answer to a task in `awaiting_approval`."""
    answer(world, task_view(world, task), by, approved=approved)
    if approved:
        _go_on(world, world.update(task, plan=replace(plan_of(task), cleared=True, approved_by=by)))
    else:
        task = add_note(world, task, "rejection", by, note)
        finish(world, task, TaskState.FAILED, Reason(cause=Cause.REJECTED, by=by, detail=note))


def revise_plan(world: World, task: Task, by: str, note: str, *, from_approver: bool) -> str:
    """Send a plan back to its agent, which spends no attempt."""
    if not task.spec.prompt_digest:
        raise Refused(f"{task.id} has no agent to read a note. Reject it, and retry it when its input is right")
    if not note.strip():
        raise Refused("a revision needs a note that says what should be different")
    answer(world, task_view(world, task), by, approved=False, action="Sent back")
    task = add_note(world, task, "revision", by, note, from_approver=from_approver)
    fresh = Round(opened_at=world.now, feedback=task.round.feedback)
    world.transition(task, TaskState.QUEUED, f"sent back by {by}", round=fresh, plan=None, flag=None)
    return f"Sent {task.id} back to its agent. It will ask for approval again."


def _await_approval(world: World, task: Task) -> None:
    if (signed := world.query(ApprovalFile(key=task.id))) is None:
        return
    if signed.problem:
        report_problem(world, task, signed.problem)
    elif signed.at < task.since:
        report_problem(world, task, f"{task.id}.approved is older than the plan that it would approve; touch it again")
    else:
        decide_plan(world, task, signed.by, approved=True)


CONTROLLERS = (
    job_controller(Task, TaskState.CHECKING_PLAN, _job, _checked, _not_checked),
    Controller(Task, (TaskState.AWAITING_APPROVAL,), _await_approval),
)
