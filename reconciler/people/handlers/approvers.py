"""Who may approve, by user name on this machine."""

import os
import pwd
import stat

from reconciler.config.catalog import SETTINGS_FILE
from reconciler.people.controllers.request import Actor, Role
from reconciler.people.model.input_request import ApprovalFile, SignedApproval
from reconciler.store.context import Context


def user_name(uid: int | None = None) -> str:
    uid = os.geteuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _approvers(context: Context) -> tuple[str, ...]:
    """By default the owner of the settings. Work can be stopped while those are missing, so then it is the folder's."""
    settings = context.layout.root / SETTINGS_FILE
    return context.settings.approvers or (
        user_name((settings if settings.exists() else settings.parent).stat().st_uid),
    )


def local_actor(context: Context) -> Actor:
    """The user who runs this process."""
    name, approvers = user_name(), _approvers(context)
    role = Role.APPROVER if name in approvers else Role.USER
    return Actor(name, role, os.environ.get("RECONCILE_TASK") or None, approvers)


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
