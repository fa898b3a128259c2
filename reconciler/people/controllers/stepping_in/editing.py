"""A person changes their mind about a task that has not ended. It keeps its id, its dependants and its work.

The request only changes the task. If an agent or a check is at work on the older version, the task's round says who has
edited it, and the controller of its present state queues it again when that is safe, just as it would end it for a
cancel (`lifecycle.take_up_edit`).
"""

from msgspec.structs import asdict

from reconciler.config.compiled import TaskFile, TaskSpec
from reconciler.config.values import Value, replace
from reconciler.core.notices import announce_waivers, notify
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.references import references_in
from reconciler.people.controllers.actions import suggestion
from reconciler.people.controllers.door import require_approver
from reconciler.people.controllers.request import Actor, Permission, Request
from reconciler.people.controllers.stepping_in.notes import add_note
from reconciler.people.controllers.stepping_in.revision import send_to_agent
from reconciler.people.controllers.stepping_in.stopped import (
    WAITING_CHANGES,
    named_task,
    settle_request,
    why_not_editable,
)
from reconciler.people.model.dealings import Verb
from reconciler.tasks.controllers.admission import budget_problem
from reconciler.tasks.controllers.dispatch import obstacle
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.usage import Budget
from reconciler.tasks.model.view import TaskView

_NO_TERMS = ("title", "prompt_digest", "priority", "ticket", "waivers")
_KEYS = {
    "scope": "allowed_resources",
    "timeout_s": "timeout_minutes",
    "has_own_timeout": "timeout_minutes",
    "skips_review": "review",
    "skips_examiner": "examiner",
    "token_estimate": "token_budget",
    "pool": "team",
}
"""The key of a task file that sets a field of the spec, where the two are not called the same."""


class Rewrite(Value, frozen=True, kw_only=True):
    """A task's new file, which has passed the guards. `api/edits.py` makes it."""

    file: TaskFile
    """Its `depends_on` has only the tasks that are new there."""
    is_text_only: bool = False
    """Whether the file has no keys at all. The task then keeps those that it has."""
    no_longer_after: tuple[str, ...] = ()


class Edit(Request[str], frozen=True):
    """Change a task's text, terms or priority, or tell its agent something. Only an approver may change terms."""

    id: str
    rewrite: Rewrite | None = None
    priority: int | None = None
    note: str = ""

    @property
    def permission(self) -> Permission:
        return Permission.PERSON

    @property
    def ticks(self) -> bool:
        return True

    def apply(self, world: World, by: Actor) -> str:
        found = self._editable(world)
        before = task = world.records.need(Task, self.id)
        if self.rewrite:
            task = apply_rewrite(world, task, self.rewrite, by)
        if self.priority is not None:
            task = world.update(task, spec=replace(task.spec, priority=self.priority))
        if self.note.strip():
            task = add_note(world, task, "note", by.name, self.note, from_approver=by.is_approver)
        if not (changed := what_differs(before, task) + ["your note"] * bool(self.note.strip())):
            return f"{self.id} is like that already, so nothing was changed."
        task = world.update(task, edits=task.edits + 1)
        notify(world, "log", task.id, f"{by.name} edited {task.id}: {', '.join(changed)}")
        concerns_work = not {*changed} <= {"priority", "token_budget"}
        then = _tell_agent(world, found, task, by) if concerns_work else ""
        return f"Edited {self.id}: {', '.join(changed)}. {then}".strip()

    def _editable(self, world: World) -> TaskView:
        if not (self.rewrite or self.note.strip() or self.priority is not None):
            raise Refused("there is nothing to change; give a file, a priority or a note")
        found = named_task(world, self.id)
        if problem := why_not_editable(found):
            options = "--file FILE" if self.rewrite and found.final and found.state != TaskState.DONE else ""
            raise Refused(problem + suggestion(world, found, Verb.REVISE, Verb.RETRY, Verb.REVERT, options=options))
        if self.note.strip() and not found.spec.prompt_digest:
            raise Refused(f"{self.id} is a command, and has no agent to read a note")
        return found


def _tell_agent(world: World, found: TaskView, task: Task, by: Actor) -> str:
    """Have the agent go on with what is new, and say when it will."""
    # Work that was finished before the edit is nothing to fall back on, and nobody's yes to it holds.
    task = world.update(task, round=replace(task.round, earlier_change=None, told_of_findings=False))
    if found.state in WAITING_CHANGES:
        require_approver(by)  # It answers what they were asked.
        settle_request(world, task.id, by.name, "Edited")
        send_to_agent(world, task.id, by.name, f"edited by {by.name}")
        return "Its change goes back to its agent, as after `revise`."
    if (change := world.records.get(Change, task.id)) and change.state is ChangeState.DRAFT:
        world.update(change, review=None, approval=None)
    if task.state is TaskState.AWAITING_INPUT:
        return "It still waits for an answer to its question."
    if task.state is TaskState.QUEUED:
        return ""
    world.update(task, round=replace(task.round, edited_by=by.name))
    if task.state is TaskState.ATTEMPTING:
        return "Its agent is stopped, and goes on with what is new. That spends no attempt."
    return f"It was {spoken(found.state)}, and goes back to its agent with what is new. That spends no attempt."


def apply_rewrite(world: World, task: Task, rewrite: Rewrite, by: Actor) -> Task:
    """Give a live task the text and the terms of its new file."""
    new = _rewritten(task, rewrite)
    terms = [key for key in what_differs(task, new) if key not in ("text", "priority")]
    if terms:
        try:
            require_approver(by)
        except Refused as refusal:
            raise Refused(f"only an approver can change {', '.join(terms)}, and {refusal}") from None
    _check_terms(world, task, new)
    world.store_blob(rewrite.file.text)
    has_new_text, waivers = new.spec.prompt_digest != task.spec.prompt_digest, _new_waivers(task, new)
    if new.spec.token_estimate != task.spec.token_estimate:
        world.update(world.records.need(Budget, task.budget), limit=new.spec.token_estimate, warned=False)
    task = world.update(task, spec=new.spec, team=new.team, after=new.after, named_issues=new.named_issues)
    if "token_budget" in terms and (problem := budget_problem(world, task)):
        raise Refused(f"{task.id} could not go on with that token_budget: {problem.brief}")
    announce_waivers(world, task.id, by.name, waivers)
    if has_new_text:
        # What its agent had said of its work was about another task, and must not become the commit's message.
        task = add_note(world, world.update(task, accounts=()), "rewrite", by.name, "", from_approver=by.is_approver)
    return task


def _rewritten(task: Task, rewrite: Rewrite) -> Task:
    """What the file has always said of its team, priority or budget may have been overruled since, and stays so."""
    old, file = task.spec, rewrite.file
    spec = replace(old, prompt_digest=file.spec.prompt_digest) if rewrite.is_text_only else file.spec
    has_new_budget = spec.ticket.token_budget != old.ticket.token_budget
    spec = replace(
        spec,
        title=old.title if rewrite.is_text_only and spec == old else file.spec.title,
        waivers=old.waivers | file.spec.waivers,
        token_estimate=(has_new_budget and file.token_budget) or old.token_estimate,
        needs_named_sandbox=old.needs_named_sandbox,
        priority=old.priority if spec.ticket.priority == old.ticket.priority else spec.priority,
    )
    if spec.scope:
        widened = (path for each in task.widenings for path in each.paths if path not in spec.scope.paths)
        spec = replace(spec, scope=replace(spec.scope, paths=(*spec.scope.paths, *dict.fromkeys(widened))))
    after = (*(name for name in task.after if name not in rewrite.no_longer_after), *file.depends_on)
    opens_pull_request = spec.scope is not None and spec.scope.merge_policy == "pr"
    return replace(
        task,
        spec=spec,
        team=task.team if rewrite.is_text_only else file.team,
        after=tuple(dict.fromkeys(after)),
        named_issues=tuple(sorted(references_in(file.text))) if opens_pull_request and not task.issue else (),
    )


def what_differs(old: Task, new: Task) -> list[str]:
    """By the keys of a task file, with "text" for its title and its prompt."""
    before, after = _terms_in(old.spec), _terms_in(new.spec)
    differing = {
        "text": (old.spec.prompt_digest, old.spec.title) != (new.spec.prompt_digest, new.spec.title),
        "priority": old.spec.priority != new.spec.priority,
        "team": old.team != new.team,
        "depends_on": {*old.after} != {*new.after},
        "waivers": bool(_new_waivers(old, new)),
    }
    terms = (_KEYS.get(name, name) for name in before if before[name] != after[name])
    return list(dict.fromkeys([*(key for key, differs in differing.items() if differs), *terms]))


def _terms_in(spec: TaskSpec) -> dict[str, object]:
    """Any field that is not known to be harmless is a term, so a new one needs an approver from the start."""
    return {name: value for name, value in asdict(spec).items() if name not in _NO_TERMS}


def _new_waivers(old: Task, new: Task) -> dict[str, str]:
    return {rule: why for rule, why in new.spec.waivers.items() if old.spec.waivers.get(rule) != why}


def _check_terms(world: World, task: Task, new: Task) -> None:
    old_scope, scope = task.spec.scope, new.spec.scope
    if (old_scope is None) != (scope is None):
        raise Refused(f"{task.id} works in the workspace, and cannot get a scope now. Cancel it, and dispatch it anew")
    if task.terms and old_scope and scope and scope.merge_policy != old_scope.merge_policy:
        if scope.merge_policy not in task.terms.allowed_merge_policies:
            raise Refused(f"the terms that {task.id} was dispatched on do not allow merge_policy {scope.merge_policy}")
        if task.pull_request:
            raise Refused(f"{task.id} has a pull request, so its merge_policy stays")
    if {*task.after} != {*new.after} and task.attempts:
        raise Refused(f"{task.id} has begun, so it is too late to change its depends_on")
    for name in (name for name in new.after if name not in task.after):
        if _comes_after(world, name, task.id):
            raise Refused(f"dependency cycle: {task.id} would come after {name}, and so after itself")
        if lacking := obstacle(world, name):
            raise Refused(f"{task.id} was not changed: it would depend on {lacking}. {lacking.way_on}")


def _comes_after(world: World, name: str, other: str) -> bool:
    ahead, seen = [name], {name}
    while ahead:
        task = world.find(Task, ahead.pop())
        unseen = {*task.after} - seen if task and task.state is not TaskState.DONE else set[str]()
        seen |= unseen
        ahead += unseen
    return other in seen
