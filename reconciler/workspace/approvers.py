"""Who may approve, by user name on this machine."""

import os
import pwd
import stat

from reconciler.errors import Refused
from reconciler.model.input_request import ApprovalFile, SignedApproval
from reconciler.spec.catalog import SETTINGS_FILE
from reconciler.workspace.context import Context


def user_name(uid: int | None = None) -> str:
    uid = os.geteuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _approvers(context: Context) -> tuple[str, ...]:
    return context.settings.approvers or (user_name((context.layout.root / SETTINGS_FILE).stat().st_uid),)


def current_person() -> str:
    if task := os.environ.get("RECONCILE_TASK"):
        raise Refused(f"this is a process of the task {task}, and only a person may decide")
    return user_name()


def current_approver(context: Context) -> str:
    if (name := current_person()) not in _approvers(context):
        raise Refused(f"{name} is not among the approvers ({', '.join(_approvers(context))}) of {SETTINGS_FILE}")
    return name


def is_approver(context: Context) -> bool:
    return not os.environ.get("RECONCILE_TASK") and user_name() in _approvers(context)


def approval_file(context: Context, query: ApprovalFile) -> SignedApproval | None:
    path = context.layout.gates / f"{query.key}.approved"
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    owner, problem = user_name(status.st_uid), None
    if not stat.S_ISREG(status.st_mode):
        problem = f"{path.name} does not count, since it is not a regular file"
    elif owner not in _approvers(context):
        problem = f"{path.name} does not count, since its owner {owner} is not an approver"
    return SignedApproval(by=owner, at=status.st_ctime, problem=problem)
