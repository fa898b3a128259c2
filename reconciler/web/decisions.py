"""Turns a posted form into a request. Nothing else here changes the workspace."""

from reconciler.api.decisions import commit_on_target, refuse_if_edited
from reconciler.controllers.base import Request
from reconciler.controllers.dismissal import Dismiss
from reconciler.controllers.people.questions import AnswerQuestion
from reconciler.controllers.people.reverts import RevertTask
from reconciler.controllers.people.revision import Revise
from reconciler.controllers.people.stopped import named_task
from reconciler.controllers.people.takeover import Resolve, Submit, Take
from reconciler.controllers.people.widening import Widen, paths_to_allow, with_wider_scope
from reconciler.controllers.promises import ResolvePromise
from reconciler.controllers.requests import Cancel, Decide, Pause, Retry
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.workspace.approvers import current_approver, is_approver, user_name


def decide(verb: str, form: dict[str, str], reconciler: Reconciler) -> str:
    reconciler.reload()  # The approvers may have changed.
    request = _request(verb, form, reconciler)
    paths = [line.strip() for line in form.get("allow", "").splitlines() if line.strip()]
    if paths and verb in ("answer", "revise", "retry"):
        request = with_wider_scope(request, form.get("id", ""), current_approver(reconciler.context), paths)
    return reconciler.submit(request)


def _request(verb: str, form: dict[str, str], reconciler: Reconciler) -> Request[str]:
    name, note, by = form.get("id", ""), _typed(form, "note"), user_name()
    match verb:
        case "approve" | "reject" | "answer" | "revise" | "allow" | "take" | "submit" | "resolve-task" | "revert":
            return _approvers_request(verb, name, note, form, reconciler)
        case "retry" | "recheck":
            return Retry(
                name,
                by,
                note,
                _budget(form.get("budget", "")),
                team=form.get("team"),
                checks_only=verb == "recheck",
                from_approver=is_approver(reconciler.context),
                fingerprint=_shown(form),
            )
        case "cancel":
            return Cancel(name, by, _shown(form))
        case "dismiss":
            return Dismiss(name, by, _shown(form))
        case "resolve":  # A promise never changes, and its id is never used again.
            return ResolvePromise(name, by, discard="discard" in form)
        case "pause":
            return Pause(by)
        case "resume":
            return Pause(by, paused=False, fingerprint=_shown(form))
        case _:
            raise Refused(f"'{verb}' is not something that the dashboard does")


def _approvers_request(verb: str, name: str, note: str, form: dict[str, str], reconciler: Reconciler) -> Request[str]:
    shown, by = _shown(form), current_approver(reconciler.context)
    match verb:
        case "approve":
            refuse_if_edited(reconciler, name)
            return Decide(name, by, True, note, shown)
        case "reject":
            return Decide(name, by, False, note, shown)
        case "answer":
            words = "\n\n".join(filter(None, (_typed(form, "option"), _typed(form, "text"))))
            return AnswerQuestion(name, by, words, shown)
        case "revise":
            return Revise(name, by, note, shown)
        case "allow":
            return Widen(name, by, paths_to_allow(named_task(reconciler.look(), name, shown)), shown, literal=True)
        case "take":
            return Take(name, by, shown)
        case "submit":
            return Submit(name, by, shown)
        case "resolve-task":
            commit = form.get("commit", "").strip()
            return Resolve(name, by, commit_on_target(reconciler, name, commit) if commit else None, shown)
        case _:
            return RevertTask(name, by, shown)


def _shown(form: dict[str, str]) -> str:
    if not (fingerprint := form.get("fingerprint")):
        raise Refused("a decision needs the fingerprint of what was shown")
    return fingerprint


def _typed(form: dict[str, str], field: str) -> str:
    return form.get(field, "").replace("\r\n", "\n").strip()


def _budget(text: str) -> int | None:
    digits = text.replace(",", "").strip()
    if digits and not (digits.isdecimal() and len(digits) <= 15 and int(digits)):
        raise Refused("a budget is a whole number of tokens, above 0")
    return int(digits) if digits else None
