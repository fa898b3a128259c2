"""Whether notices can reach a person."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.config.guards.text import count
from reconciler.config.settings import TelegramSettings
from reconciler.core.notices import Notice, NoticeState
from reconciler.core.workspace import Problem
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.people.controllers.notifications.backoff import configured_channels
from reconciler.people.handlers.credentials import secret, team_sharing_the_bot, variable
from reconciler.people.handlers.services import load_services
from reconciler.people.model.channels import Channel
from reconciler.people.telegram.client import Bot, CallFailed, chat_id
from reconciler.store.context import Context

LINK_KINDS = ("channel", "listener")
"""The records whose problems are told here."""
_RETRIED = "Notices are kept and tried again; a changed token, chat_id or api_url is tried by the next tick"
_OWN_BOT = "Use a bot of our own, or remove notify.telegram.approver_ids"


def _other_reader(context: Context) -> str | None:
    if team := team_sharing_the_bot(context):
        return f"this is the bot of the cokacdir team {team}, which a second reader would stop"
    match Bot(context).call("getWebhookInfo", {}):
        case {"url": str(url)} if url:  # A webhook's address often holds a secret, so it is not shown.
            return "the bot has a webhook, so presses and commands go there and never reach us"
        case _:
            return None


def _telegram(context: Context, telegram: TelegramSettings, chat: str) -> Iterator[Diagnosis]:
    """None of these calls sends a message, or disturbs whoever else reads the bot."""
    try:
        bot = Bot(context)
        bot.call("getMe", {})
        found: dict[str, object] = bot.call("getChat", {"chat_id": chat_id(chat)})
        yield Diagnosis(
            "telegram", "ok", f"the token in {variable(context, 'telegram')} is accepted, and the chat is there"
        )
        if telegram.thread_id and not (found.get("is_forum") or found.get("type") == "private"):
            fix = "Turn topics on in that group, or remove notify.telegram.thread_id"
            yield Diagnosis("telegram", "warning", f"the chat {chat} has no topics", fix)
        if telegram.approver_ids and (reader := _other_reader(context)):
            yield Diagnosis("telegram", "error", reader, _OWN_BOT)
    except CallFailed as failure:
        detail, _, fix = str(failure).rpartition(". ")
        outcome = failure.outcome
        broken = outcome.permanent and outcome.code in (None, 400, 401, 403) and not outcome.moved_to
        yield Diagnosis("telegram", "error" if broken else "warning", detail or fix, fix if detail else "")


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
    telegram, channel = context.settings.notify.telegram, world.records.get(Channel, "telegram")
    moved = telegram and channel and channel.moved.get(telegram.chat_id)
    for name in names:
        if telegram and name == "telegram":
            yield from _telegram(context, telegram, moved or telegram.chat_id)
        else:
            yield _apprise(context)
        if secret(context, name) and not context.settings.env_file:
            detail = f"{variable(context, name)} comes from this shell, and a timer's ticks will not have it"
            yield Diagnosis(name, "warning", detail, "Put it in a file, and name that file as env_file")
    for problem in world.records.of(Problem):
        if problem.subject_kind in LINK_KINDS:
            unsent = sum(problem.subject in notice.channels for notice in world.records.of(Notice, NoticeState.QUEUED))
            detail = problem.reason.plain + (f" ({count(unsent, 'notice')} waiting)" if unsent else "")
            yield Diagnosis(problem.subject, "error", detail, _RETRIED if problem.subject_kind == "channel" else "")
    if telegram and moved:
        detail = f"the chat {telegram.chat_id} has migrated, and notices go to {moved}"
        yield Diagnosis("telegram", "warning", detail, f"Set notify.telegram.chat_id to {moved}")
