"""Says whose fault a failure is. A change is blamed only if its parent passes.

A change that has failed is `suspect`. If the parent is not known to pass, a `BaselineCheck` runs the repository's own
commands on it. If they pass, the change spends an attempt. If they fail, the change is `blocked`, and the
`BaselineCheck` watches the target until it passes. Other changes go on meanwhile, since one of them may be the one that
mends it.
"""

from reconciler.checks.controllers.verdicts import time_for
from reconciler.checks.model.baseline import (
    BaselineCheck,
    BaselineChecked,
    BaselineState,
    CheckBaseline,
    baseline_id,
    own_commands,
)
from reconciler.checks.model.evidence import CheckRun, Stage, failure_among, quoted
from reconciler.checks.model.jobs import environment_of
from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import one_line
from reconciler.config.repositories import label_of
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError, follow
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Action
from reconciler.core.world import World
from reconciler.merge.controllers.route import line_up
from reconciler.merge.controllers.stack import has_passed, is_stacked, note_pass, queue_of
from reconciler.merge.controllers.stages import block, call_off, is_called_off, send_back, target_branch
from reconciler.merge.model.change import Blocker, Change, ChangeState, Suspicion
from reconciler.people.model.dealings import Verb
from reconciler.tasks.controllers.access import with_present_access
from reconciler.tasks.controllers.lifecycle import end_attempt
from reconciler.tasks.controllers.lookup import find_view, settings_of, task_of
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import Task, TaskState, terms_of

_FREE_SETUP_FLAKES = 2
_LOOK_MAX_S = 30
_RUN_AGAIN_MIN_S = 10
_RUN_AGAIN_MAX_S = 1800


def suspect_setup(world: World, task: Task, failure: Failure) -> None:
    """`setup` has failed before the agent could start."""
    task = world.transition(end_attempt(world, task, failure), TaskState.MERGING, "")
    change, suspicion = world.records.need(Change, task.id), Suspicion(stage="setup", failure=failure)
    reason = f"setup failed; see whether it also does on {target_branch(world, change)} alone"
    entry = replace(change.entry, lined_up_at=world.now)
    world.transition(change, ChangeState.SUSPECT, reason, suspicion=suspicion, entry=entry)


def hold_for_probe(world: World, change: Change, failed: CheckRun) -> None:
    """The health probe fails on the target, and would with the change too."""
    name = baseline_id(task_of(world, change), "health_probe")
    if not world.records.get(BaselineCheck, name):
        tip = world.create(BaselineCheck(id=name, stage="health_probe", queue=change.queue, task=change.id))
        _turn_red(world, tip, change.target_sha or "", failed)
    _hold(world, change, world.records.need(BaselineCheck, name))


def go_on_after_red(world: World, change: Change) -> None:
    news = f"{target_branch(world, change)} passes again"
    if not (change.suspicion and change.suspicion.stage == "setup"):
        line_up(world, world.update(change, blocker=None), news, keeps_place=True)
        return
    _start_again(world, change, news)


def _start_again(world: World, change: Change, news: str) -> None:
    """Queue the task again after a failed setup. The attempt is dropped, since no agent ran."""
    task = task_of(world, change)
    world.transition(change, ChangeState.DRAFT, "", blocker=None, suspicion=None)
    world.transition(task, TaskState.QUEUED, news, attempts=task.attempts[:-1])


def _hold(world: World, change: Change, tip: BaselineCheck) -> None:
    text = f"{target_branch(world, change)} fails without this change: {tip.failure}"
    world.transition(
        change, ChangeState.BLOCKED, one_line(text, 600), blocker=Blocker(text=text, tip=tip.id, log=tip.log)
    )


def _parent(change: Change, stage: Stage) -> str | None:
    """None stands for the target's tip. A footing has passed the checks, so only the tip under it is in doubt."""
    return None if stage == "setup" or change.footing else change.target_sha


def _blame(world: World, change: Change, suspicion: Suspicion) -> None:
    """An attempt's `setup` fails only on the bare target, and so on the very files on which it now passes."""
    if suspicion.stage == "setup" and change.entry.setbacks < _FREE_SETUP_FLAKES:
        entry = replace(change.entry, setbacks=change.entry.setbacks + 1)
        _start_again(world, world.update(change, entry=entry), "its setup failed only that once")
    else:
        send_back(world, world.update(change, suspicion=None), suspicion.failure, suspicion.feedback)


def _judge(world: World, change: Change) -> None:
    suspicion, task = change.suspicion, task_of(world, change)
    if suspicion is None or is_stacked(world, change):
        return
    stage, parent = suspicion.stage, suspicion.stage and _parent(change, suspicion.stage)
    nothing_to_run = stage is None or not (terms_of(task).setup or own_commands(task, stage))
    if is_called_off(world, change):
        call_off(world, change)
    elif stage is None or nothing_to_run or has_passed(world, change, stage, parent):
        _blame(world, change, suspicion)
    elif (
        (tip := world.records.get(BaselineCheck, baseline_id(task, stage)))
        and tip.failed_commit
        and parent in (None, tip.failed_commit)
    ):
        _hold(world, change, tip)


def _ask_the_tip(world: World, change: Change) -> None:
    """Only once every suspect has been judged by what is known, since a baseline check is about one commit."""
    if not (change.suspicion and (stage := change.suspicion.stage)) or is_stacked(world, change):
        return
    name, parent = baseline_id(task_of(world, change), stage), _parent(change, stage)
    if (tip := world.records.get(BaselineCheck, name)) is None:
        world.create(BaselineCheck(id=name, stage=stage, queue=change.queue, task=change.id, commit=parent))
    elif tip.state is BaselineState.RED:
        world.transition(tip, BaselineState.CHECKING, "", task=change.id, commit=parent, skip_commit=None)


def _waiting_for(world: World, tip: BaselineCheck) -> list[Change]:
    def waits(change: Change) -> bool:
        if change.state is ChangeState.BLOCKED:
            return bool(change.blocker and change.blocker.tip == tip.id)
        stage = change.suspicion and change.suspicion.stage
        return stage == tip.stage and baseline_id(task_of(world, change), tip.stage) == tip.id

    return list(filter(waits, world.records.of(Change, ChangeState.SUSPECT, ChangeState.BLOCKED)))


def _check(world: World, tip: BaselineCheck) -> list[CheckBaseline]:
    task = find_view(world, tip.task)
    if task is None:
        raise LookupError(f"there is no record of {tip.task}")
    commands = tuple(map(task.filled, own_commands(task, tip.stage)))
    job = CheckBaseline(
        key=tip.key,
        environment=environment_of(task),
        stage=tip.stage,
        commands=commands,
        tests=terms_of(task).tests,
        flaky_retries=settings_of(world, task).repository.queue.flaky_retries,
        commit=tip.commit,
        skip_commit=tip.skip_commit,
        timeout_s=time_for(task, len(commands)),
    )
    return [job]


def _follow(world: World, tip: BaselineCheck) -> None:
    if not follow(world, tip, _check(world, tip)[0], _checked, _unchecked) and not _waiting_for(world, tip):
        world.archive(tip)


def _checked(world: World, tip: BaselineCheck, answer: BaselineChecked) -> None:
    found = answer.found
    if found is None:
        world.transition(tip, BaselineState.RED, "")
    elif found.blocker:
        _unchecked(world, tip, JobError(found.blocker.text))
    elif failed := failure_among(found.checks):
        _turn_red(world, world.update(tip, ran_s=found.ran_s), answer.commit, failed, answer.landed_by)
    else:
        note_pass(world, tip.queue, tip.stage, tip.id, answer.commit)
        world.archive(tip)


def _whose_landing(world: World, commit: str, task_id: str) -> str:
    """Anybody can write a trailer, so the ledger must agree with it."""
    task = None if id_problem(task_id) else find_view(world, task_id)
    if task is None or task.commit != commit:
        return ""
    return f"That commit is the landing of {task.id}; {Action(Verb.REVERT, task.id, purpose='takes it back')}.\n"


def _turn_red(world: World, tip: BaselineCheck, commit: str, failed: CheckRun, landed_by: str = "") -> None:
    # Teams with different settings each have a `BaselineCheck`, and one commit's failure is one piece of news.
    is_known = tip.failed_commit or any(
        (other.queue, other.stage, other.failed_commit) == (tip.queue, tip.stage, commit)
        for other in world.records.of(BaselineCheck)
    )
    if not is_known and (task := world.find(Task, tip.task)):
        label = label_of(world.settings, task.spec.repository)
        branch = terms_of(task).target.branch + (f" of {label}" if label else "")
        text = (
            f"{branch} fails by itself, at {commit[:12]}: {failed.failure}{quoted(failed)}\n"
            f"{_whose_landing(world, commit, landed_by)}"
            f"{tip.task}, and any other task that fails there, waits and spends no attempt. "
            f"They go on by themselves once {branch} passes."
        )
        notify(world, "problem", tip.task, text)
    world.transition(
        tip,
        BaselineState.RED,
        "",
        failed_commit=commit,
        failure=failed.failure or "",
        failed_at=world.now,
        log=failed.log,
    )


def _unchecked(world: World, tip: BaselineCheck, error: JobError) -> None:
    """What cannot be established is not assumed: nobody is blamed, and a target that was red stays so."""
    text = one_line(clean(f"it failed, and its target could not be checked: {error.text}"), 600)
    for change in _waiting_for(world, tip):
        if change.state is ChangeState.SUSPECT and not is_stacked(world, change):
            block(world, change, Blocker(text=text))
    if tip.failed_commit:
        world.transition(tip, BaselineState.RED, "")
    else:
        world.archive(tip)


def _renew_access(world: World, change: Change) -> bool:
    """Whether its team's settings have changed. The target may have failed only for want of a host or a folder."""
    task = task_of(world, change)
    if changed := (present := with_present_access(world, task)) != task.runs_as:
        world.update(task, checks_as=present)
    return changed


def _is_mended(world: World, tip: BaselineCheck) -> bool:
    """A change has passed the same commands since, and has landed, so the target needs no run of its own."""
    known = queue_of(world, tip.queue).passes.get(tip.stage)
    return known is not None and known.tip == tip.id and tip.failed_at < known.at <= world.now


def _watch(world: World, tip: BaselineCheck) -> None:
    """A look is cheap, and finds a new commit. A run on the same commit finds that a server is back."""
    if not (waiting := _waiting_for(world, tip)) or _is_mended(world, tip):
        world.archive(tip)
        return
    age_s, new_tick = max(0, tip.since - tip.created_at), tip.entered_seq <= world.first_seq
    if renewed := [change for change in waiting if _renew_access(world, change)]:
        world.transition(tip, BaselineState.CHECKING, "", task=renewed[0].id, commit=None, skip_commit=None)
    elif new_tick or world.due(tip.since + min(_LOOK_MAX_S, 1 + age_s / 10)):
        rest_s = min(_RUN_AGAIN_MAX_S, max(_RUN_AGAIN_MIN_S, 2 * tip.ran_s, (tip.failed_at - tip.created_at) / 2))
        skip = (
            tip.failed_commit if 0 <= world.now - tip.failed_at < rest_s else None
        )  # The clock may have been set back.
        world.transition(tip, BaselineState.CHECKING, "", task=waiting[0].id, commit=None, skip_commit=skip)


RESULTS = (Controller(BaselineCheck, (BaselineState.CHECKING,), _follow, _check),)
SUSPECTS = (
    Controller(Change, (ChangeState.SUSPECT,), _judge),
    Controller(Change, (ChangeState.SUSPECT,), _ask_the_tip),
)
WATCHING = (Controller(BaselineCheck, (BaselineState.RED,), _watch),)
