"""Whether notices can reach a person."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.controllers.notifications.backoff import configured_channels
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.guards.text import count
from reconciler.model.notice import Channel, Notice, NoticeState
from reconciler.model.workspace import Problem
from reconciler.notify.credentials import secret, variable
from reconciler.notify.services import load_services
from reconciler.notify.telegram import Bot, CallFailed
from reconciler.workspace.context import Context

LINK_KINDS = ("channel", "listener")
"""The records whose problems are told here."""
_RETRIED = "Notices are kept and tried again; a changed token, chat_id or api_url is tried by the next tick"


def _telegram(context: Context) -> Diagnosis:
    try:
        Bot(context).call("getMe", {})
    except CallFailed as failure:
        detail, _, fix = str(failure).rpartition(". ")
        broken = failure.outcome.permanent and failure.outcome.code in (None, 401)
        return Diagnosis("telegram", "error" if broken else "warning", detail or fix, fix if detail else "")
    return Diagnosis("telegram", "ok", f"the token in {variable(context, 'telegram')} is accepted")


def _apprise(context: Context) -> Diagnosis:
    try:
        return Diagnosis(
            "apprise", "ok", f"{count(len(load_services(context)), 'URL')} in {variable(context, 'apprise')}"
        )
    except Refused as refusal:
        return Diagnosis("apprise", "error", str(refusal))


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    context, world = reconciler.context, reconciler.look()
    names = configured_channels(world)
    if not names:
        yield Diagnosis("notices", "ok", "only in `reconcile inbox`; set notify.telegram or notify.apprise to be told")
    for name in names:
        yield _telegram(context) if name == "telegram" else _apprise(context)
        if secret(context, name) and not context.settings.env_file:
            detail = f"{variable(context, name)} comes from this shell, and a timer's ticks will not have it"
            yield Diagnosis(name, "warning", detail, "Put it in a file, and name that file as env_file")
    for problem in world.records.of(Problem):
        if problem.subject_kind in LINK_KINDS:
            unsent = sum(problem.subject in notice.channels for notice in world.records.of(Notice, NoticeState.QUEUED))
            detail = problem.reason + (f" ({count(unsent, 'notice')} waiting)" if unsent else "")
            yield Diagnosis(problem.subject, "error", detail, _RETRIED)
    telegram, channel = context.settings.notify.telegram, world.records.get(Channel, "telegram")
    if telegram and channel and (moved := channel.moved.get(telegram.chat_id)):
        detail = f"the chat {telegram.chat_id} has migrated, and notices go to {moved}"
        yield Diagnosis("telegram", "warning", detail, f"Set notify.telegram.chat_id to {moved}")
