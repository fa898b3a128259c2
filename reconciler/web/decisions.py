"""The forms of the dashboard: which a task's page offers, and the request that each stands for.

Nothing else here changes the workspace."""

from collections.abc import Callable

from reconciler.api.door import Door
from reconciler.api.edits import read_rewrite
from reconciler.api.views import Json, Views
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import printable
from reconciler.config.ticket import priority_in
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.people.controllers.actions import actions_for
from reconciler.people.controllers.decisions import Cancel, Decide, Dismiss, Pause
from reconciler.people.controllers.door import require_approver
from reconciler.people.controllers.promises import ResolvePromise
from reconciler.people.controllers.request import Request
from reconciler.people.controllers.stepping_in.editing import Edit
from reconciler.people.controllers.stepping_in.questions import AnswerQuestion
from reconciler.people.controllers.stepping_in.reverts import RevertTask
from reconciler.people.controllers.stepping_in.revision import Revise
from reconciler.people.controllers.stepping_in.stopped import named_task
from reconciler.people.controllers.stepping_in.takeover import Resolve, Submit, Take
from reconciler.people.controllers.stepping_in.widening import Widen, paths_to_allow, with_wider_scope
from reconciler.people.handlers.approvers import local_actor
from reconciler.people.handlers.new_tickets import new_ticket
from reconciler.people.model.dealings import CHECKS_ONLY, Verb
from reconciler.store.blobs import load_blob, note_text
from reconciler.store.layout import Layout
from reconciler.tasks.controllers.dispatch import dispatch_of_typed
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.handlers.notes import DEEDS
from reconciler.tasks.model.view import TaskView

_NEVER_STALE = ("pause", "resolve")
"""A pause harms nothing. A promise never changes, and its id is never used again."""
_ALLOWED_AT_ONCE_MAX = 100
_EDITABLE_CHARACTERS_MAX = 100_000


def decide(verb: str, form: dict[str, str], reconciler: Reconciler) -> str:
    """The dashboard never ticks, so what follows is left to `watch` or a timer."""
    reconciler.reload()  # The approvers may have changed.
    door = Door(reconciler, local_actor(reconciler.context))
    if verb == "new":
        return _dispatch(door, form)
    request = _request(verb, form, reconciler)
    if verb in ("answer", "revise", "retry"):
        request = with_wider_scope(request, form.get("id", ""), _lines(form, "allow"))
    if not (form.get("fingerprint") or verb in _NEVER_STALE):
        raise Refused("a decision needs the fingerprint of what was shown")
    fingerprint = None if verb in _NEVER_STALE else form["fingerprint"]
    return door.submit(request, fingerprint)


def _dispatch(door: Door, form: dict[str, str]) -> str:
    """A new ticket is about nothing that was shown, so it has no fingerprint. Its id keeps it from being sent twice."""
    require_approver(door.actor)
    text, team, paths = _typed(form, "text"), form.get("team", ""), _lines(form, "paths")
    read = new_ticket(door.reconciler.context, text, team, paths, form.get("repository", ""))
    if read.task_file is None:
        raise Refused(f"No ticket was made: {'; '.join(read.remarks)}")
    [name] = door.submit(dispatch_of_typed(door.reconciler.look(), read.task_file))
    return " ".join([f"Dispatched {name}.", *(f"Warning: {remark}." for remark in read.remarks)])


def _request(verb: str, form: dict[str, str], reconciler: Reconciler) -> Request[str]:
    name, note = form.get("id", ""), _typed(form, "note")

    def retry(*, checks_only: bool) -> Retry:
        return Retry(name, note, _budget(form.get("budget", "")), team=form.get("team"), checks_only=checks_only)

    requests: dict[str, Callable[[], Request[str]]] = {
        "approve": lambda: Decide(name, True, note, without_edits="without_edits" in form),
        "reject": lambda: Decide(name, False, note),
        "answer": lambda: AnswerQuestion(
            name, "\n\n".join(filter(None, (_typed(form, "option"), _typed(form, "text"))))
        ),
        "revise": lambda: Revise(name, note),
        "allow": lambda: Widen(name, paths_to_allow(named_task(reconciler.look(), name)), literal=True),
        "retry": lambda: retry(checks_only=False),
        "recheck": lambda: retry(checks_only=True),
        "edit": lambda: _edit(reconciler, form),
        "take": lambda: Take(name),
        "submit": lambda: Submit(name),
        "resolve-task": lambda: Resolve(name, _typed(form, "commit") or None),
        "revert": lambda: RevertTask(name),
        "cancel": lambda: Cancel(name),
        "dismiss": lambda: Dismiss(name),
        "resolve": lambda: ResolvePromise(name, discard="discard" in form),
        "pause": Pause,
        "resume": lambda: Pause(paused=False),
    }
    if verb not in requests:
        raise Refused(f"'{verb}' is not something that the dashboard does")
    return requests[verb]()


def _edit(reconciler: Reconciler, form: dict[str, str]) -> Edit:
    """The form comes filled in, so only a text that differs from the one shown is a new one."""
    name, text, given = form.get("id", ""), _typed(form, "text"), _typed(form, "priority")
    if (priority := priority_in(given) if given else None) is None and given:
        raise Refused("a priority is a whole number, or a word such as high or low")
    is_new = text not in ("", _editable_text(reconciler.context.layout, named_task(reconciler.look(), name)))
    rewrite = read_rewrite(reconciler, name, text)[0] if is_new else None
    if rewrite and not rewrite.is_text_only:  # Front matter replaces all the task's keys, which the form does not show.
        raise Refused(f"this form takes no front matter. To change the terms: reconcile edit {name} --file FILE")
    return Edit(name, rewrite, priority, _typed(form, "note"))


def _editable_text(layout: Layout, task: TaskView) -> str:
    """A dispatched task's text, as a form can hold it. A step has its text from its pipeline, and so has none here."""
    try:
        text = load_blob(layout, task.spec.prompt_digest) if task.spec.prompt_digest and not task.run else ""
    except Refused:  # The page says that it is missing, where it would show the prompt.
        return ""
    return printable(redact(text)).strip() if len(text) <= _EDITABLE_CHARACTERS_MAX else ""


def stepping_in(views: Views, task: TaskView) -> Json:
    """What a task's page needs for its forms."""
    layout, paths, actions = views.context.layout, paths_to_allow(task), actions_for(views.world, task)
    offers = {"recheck" if action.options == CHECKS_ONLY else action.verb for action in actions}
    return {
        "offers": offers,
        "allowable": paths if len(paths) <= _ALLOWED_AT_ONCE_MAX else (),
        "own_folder": str(layout.workdir(task)) if Verb.SUBMIT in offers else None,
        "notes": [(note, DEEDS[note.kind], note_text(layout, note)) for note in task.notes],
        "editable_text": _editable_text(layout, task) if Verb.EDIT in offers else "",
        "team_names": list(views.world.settings.teams),
    }


def _typed(form: dict[str, str], field: str) -> str:
    return form.get(field, "").replace("\r\n", "\n").strip()


def _lines(form: dict[str, str], field: str) -> list[str]:
    return [line.strip() for line in form.get(field, "").splitlines() if line.strip()]


def _budget(text: str) -> int | None:
    digits = text.replace(",", "").strip()
    if digits and not (digits.isdecimal() and len(digits) <= 15 and int(digits)):
        raise Refused("a budget is a whole number of tokens, above 0")
    return int(digits) if digits else None
