"""Decides what an attempt begins with: which clone, what its agent is told, and how it is started."""

from reconciler.checks.model.jobs import environment_of
from reconciler.checks.model.wording import evidence_in_words
from reconciler.config.compiled import SandboxMode
from reconciler.config.repositories import label_of
from reconciler.config.settings import Settings
from reconciler.config.values import replace
from reconciler.core.world import World
from reconciler.merge.model.change import Change
from reconciler.merge.model.work import work_of
from reconciler.tasks.controllers.lookup import find_view
from reconciler.tasks.controllers.overlap import has_own_scope, rivals_of
from reconciler.tasks.controllers.services import follows_failed_service, service_to_mend
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.brief import Assignment, Brief, PlanLimits, UnderReview, Upstream, Workplace
from reconciler.tasks.model.preparation import CloneSpec, LocalLaunch, Prepare, ScopeCopy
from reconciler.tasks.model.session import session_to_resume
from reconciler.tasks.model.task import Task, TaskFields, TaskRole, scope_of, terms_of
from reconciler.tasks.model.usage import Budget
from reconciler.tasks.model.view import TaskView, change_of, delivered_commit


def preparation(world: World, task: TaskView) -> Prepare:
    """The job that prepares the task's present attempt."""
    spec, attempt = task.spec, task.last_attempt
    runs_here = attempt.executor.starts_process and attempt.executor.shares_disk
    return Prepare(
        key=attempt.key,
        timeout_s=max(600, spec.timeout_s),
        attempt_key=task.attempt_key,
        brief=_brief(world, task) if spec.prompt_digest else None,
        clone=clone_spec(task) if spec.scope else None,
        launch=local_launch(world.settings, task) if runs_here else None,
        plans=spec.spawns is not None,
        seeks_forgotten_work=_may_have_forgotten_work(task),
        failed_service=service_to_mend(task),
        rivals=rivals_of(world.records, task) if has_own_scope(world.settings, task) else {},
    )


def why_files_cannot_travel(task: TaskView) -> str | None:
    """Why the task's present attempt cannot be made by a worker that shares no disk with us, if it is meant to be."""
    if not task.spec.scope or task.last_attempt.executor.shares_disk:
        return None
    if not terms_of(task).target.remote:
        return "Temporal workers get a task's files through git, so set repository.remote in reconciler.yaml"
    if task.role is TaskRole.EXAMINER:
        return "an examiner must work on this machine, since its tests would travel through the git remote"
    return None


def _may_have_forgotten_work(task: TaskView) -> bool:
    change = task.change
    if not (task.spec.scope and change) or change.saved or task.is_helper:
        return False
    # Preparing an attempt saves the work of the one before, and may then have been killed, or have failed.
    *earlier, this = task.attempts
    return not (change.base and earlier and (this.restarts or earlier[-1].base is None))


def clone_spec(task: TaskView) -> CloneSpec:
    """The clone for the task's present attempt, or for its handover."""
    work, change, handover = work_of(task), change_of(task), task.round.handover
    # A revision of a pull request begins on the newest tip, with what people have pushed to it.
    # So does an attempt whose services have failed, since the newest tip may have mended them.
    needs_the_tip = task.pull_request or follows_failed_service(task) or task.is_with_a_stronger_team
    follows_an_attempt = change.base and not (task.is_helper or handover)
    environment = environment_of(task)
    # The checks run `setup` in a checkout of their own, so only a clone that somebody may work in needs it.
    is_worked_in = not (handover and handover.kind in ("checks", "restore"))
    return CloneSpec(
        work=work,
        environment=environment if is_worked_in else replace(environment, setup=()),
        scope_copy=scope_copy(task),
        own_verify=task.spec.verify,
        is_for_helper=task.is_helper,
        is_made_anew=bool(work.remote or work.is_review or needs_the_tip),
        earlier=work_of(replace(task, attempts=task.attempts[:-1])) if follows_an_attempt else None,
        replaced_team=task.attempts[-2].team if task.is_with_a_stronger_team and task.attempt > 1 else None,
        is_for_person=bool(handover and (handover.kind == "take" or handover.own_clone)),
        may_skip_setup=not (handover or task.last_attempt.executor.starts_process),
    )


def scope_copy(task: TaskFields) -> ScopeCopy | None:
    """Helpers get none, since people do not act on them."""
    if task.spec.scope is None or task.is_helper:
        return None
    return ScopeCopy(
        task=task.id,
        team=task.team,
        scope=task.spec.scope,
        pins=task.spec.pins,
        captured_at=task.created_at,
        expires_at=task.scope_expires_at,
        is_renewed=bool(task.closeouts or task.edits),
    )


def _brief(world: World, task: TaskView) -> Brief:
    attempt, session, exam = task.last_attempt, session_to_resume(task.attempts), task.exam
    return Brief(
        assignment=_assignment(world, task),
        role=task.role,
        agent=attempt.agent,
        executor=attempt.executor,
        sandbox=task.sandbox,
        workplace=_workplace(task) if task.spec.scope else None,
        values=task.values,
        knows_task=bool(session and session.knows_task),
        notes=task.notes,
        errand_digest=task.round.errand,
        feedback_digest=task.round.feedback,
        disclosed_exam_digest=exam.paper if exam and exam.is_disclosed else None,
        refused_hosts=tuple(each.host for before in task.attempts[-2:-1] for each in before.refused),
        plan_limits=_plan_limits(world, task),
        examined=_assignment(world, _served(world, task)) if task.role is TaskRole.EXAMINER else None,
        reviewed=_under_review(world, _served(world, task), change_of(task))
        if task.role is TaskRole.REVIEWER
        else None,
    )


def _served(world: World, helper: TaskView) -> TaskView:
    if (task := find_view(world, helper.owner)) is None:
        raise LookupError(f"{helper.owner}, which it serves, is no longer in the archive")
    return task


def _assignment(world: World, task: TaskView) -> Assignment:
    spec = task.spec
    return Assignment(
        task=task.id,
        text_digest=spec.prompt_digest,
        command=task.filled(spec.command),
        placeholders=task.placeholder_values if task.has_placeholders else None,
        context_files=spec.context,
        after=tuple(_upstream(world, name, spec.repository) for name in task.after),
        waivers=spec.waivers,
        verify=task.verify_commands if spec.scope else (),
    )


def _upstream(world: World, name: str, repository: str) -> Upstream:
    """`repository` is that of the task which comes after it."""
    if (task := world.find(Task, name)) is None:
        return Upstream(task=name)
    elsewhere = ""
    if task.spec.repository != repository and (commit := delivered_commit(task)):
        elsewhere = f"Its change is commit {commit} of the repository {label_of(world.settings, task.spec.repository)}."
    return Upstream(
        task=name,
        report_digest=None if task.outcome else task.round.message,
        earlier_summaries=tuple(account.summary for account in task.accounts[:-1]),
        elsewhere=elsewhere,
    )


def _workplace(task: TaskView) -> Workplace:
    terms = terms_of(task)
    return Workplace(
        target=terms.target,
        scope=scope_of(task),
        setup=tuple(map(task.filled, terms.setup)),
        instructions=terms.instructions or "",
        instructions_digest=terms.instructions_digest,
    )


def _plan_limits(world: World, task: TaskView) -> PlanLimits | None:
    if (ceiling := task.spec.spawns) is None:
        return None
    budget, review = world.records.get(Budget, task.budget), task.spec.review
    return PlanLimits(
        ceiling=ceiling,
        teams=tuple(team for team in ceiling.teams if not (review and team == review.team)),
        tokens_left=max(0, budget.limit - budget.usage.tokens) if budget else None,
    )


def _under_review(world: World, task: TaskView, reviewers_change: Change) -> UnderReview:
    # A reviewer's words go back to the author, so it is told nothing of the examiner's tests.
    change = change_of(task)
    change = replace(change, tests=change.tests and replace(change.tests, exam=None))
    return UnderReview(
        assignment=_assignment(world, task),
        notes=task.notes,
        summary=task.summary,
        evidence="\n".join([evidence_in_words(change), *map(str, change.findings), *change.caveats]),
        commit=reviewers_change.base or "",
    )


def local_launch(settings: Settings, task: TaskView) -> LocalLaunch:
    return LocalLaunch(attempt=attempt_spec(settings, task), sandbox=task.sandbox)


def sandbox_of(task: TaskView) -> SandboxMode:
    """Work without a scope runs unconfined, except that a strict team's agent never holds the keys."""
    mode = task.runs_as.settings.sandbox
    return mode if task.spec.scope or (task.spec.prompt_digest and mode == "strict") else "off"


def attempt_spec(settings: Settings, task: TaskView) -> AttemptSpec:
    spec, attempt = task.spec, task.last_attempt
    team = attempt.settings
    return AttemptSpec(
        task=task.id,
        attempt=task.attempt,
        timeout_s=spec.timeout_s,
        grace_s=settings.watchdog.stop_grace_seconds,
        stale_s=settings.watchdog.stale_seconds,
        agent=attempt.agent if spec.prompt_digest else "command",
        command=task.filled(spec.command) or team.command or (),
        model=team.model,
        args=team.args if spec.prompt_digest else (),
        prompted=bool(spec.prompt_digest),
        resumes=session_to_resume(task.attempts),
        reviews=task.role is TaskRole.REVIEWER,
        plans=spec.spawns is not None,
        env=team.env,
        scope=spec.scope,
        sandbox=sandbox_of(task),
        writable=team.writable,
        resources=team.resources,
        allowance=attempt.allowance,
        mends_services=service_to_mend(task) is not None and bool(task.change and task.change.saved),
    )
