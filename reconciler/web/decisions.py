"""Turns a posted form into a request. Nothing else here changes the workspace."""

from reconciler.controllers.base import Request
from reconciler.controllers.dismissal import Dismiss
from reconciler.controllers.promises import ResolvePromise
from reconciler.controllers.requests import Cancel, Decide, Pause, Retry
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.workspace.approvers import current_approver, user_name


def decide(verb: str, form: dict[str, str], reconciler: Reconciler) -> str:
    reconciler.reload()  # The approvers may have changed.
    return reconciler.submit(_request(verb, form, reconciler))


def _request(verb: str, form: dict[str, str], reconciler: Reconciler) -> Request[str]:
    name, note, by = form.get("id", ""), form.get("note", "").replace("\r\n", "\n").strip(), user_name()
    match verb:
        case "approve" | "reject":
            if "fingerprint" not in form:
                raise Refused("a decision needs the fingerprint of what was shown")
            return Decide(name, current_approver(reconciler.context), verb == "approve", note, form["fingerprint"])
        case "retry":
            return Retry(name, by, note, _budget(form.get("budget", "")))
        case "cancel":
            return Cancel(name, by)
        case "dismiss":
            return Dismiss(name, by, form.get("fingerprint"))
        case "resolve":
            return ResolvePromise(name, by, discard="discard" in form)
        case "pause" | "resume":
            return Pause(by, paused=verb == "pause")
        case _:
            raise Refused(f"'{verb}' is not something that the dashboard does")


def _budget(text: str) -> int | None:
    digits = text.replace(",", "").strip()
    if digits and not (digits.isdecimal() and len(digits) <= 15 and int(digits)):
        raise Refused("a budget is a whole number of tokens, above 0")
    return int(digits) if digits else None
