"""The sections of reconciler.yaml that describe remote services."""

from typing import Annotated, Literal

from pydantic import Field

from reconciler.config.fields import Many, Seconds, Span, Text
from reconciler.config.parsing import Model

Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Telegram(Model):
    chat_id: Text
    thread_id: Annotated[int, Field(ge=1)] | None = None
    """The topic that notices go to, in a forum group."""
    token_env: Variable = "TELEGRAM_BOT_TOKEN"
    """The name of the variable that holds the bot's token."""
    api_url: Text = "https://api.telegram.org"
    approver_ids: Many[int] = []
    """Users who may decide from the chat. Setting it makes us poll, so the bot must be ours alone."""


class Apprise(Model):
    urls_env: Variable = "APPRISE_URLS"
    """The name of the variable that holds the Apprise URLs."""


class Notify(Model):
    telegram: Telegram | None = None
    apprise: Apprise | None = None
    remind_minutes: Seconds = 240
    """How often an unanswered approval or escalation is repeated; 0 for never."""
    digest_at: Annotated[str, Field(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")] | Literal["off"] = "08:00"
    """When the daily digest is sent, in the workspace's time zone."""


class Tls(Model):
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None
    server_name: Text | None = None


class Temporal(Model):
    address: Text = "localhost:7233"
    namespace: Text = "default"
    api_key_env: Variable = "TEMPORAL_API_KEY"
    """The name of the variable that holds the API key, if there is one."""
    tls: Tls | None = None
    heartbeat_timeout_seconds: Span = 30
    """A worker that cannot reach Temporal for this long ends its agent, and the attempt has failed."""
    verify_queue: Text | None = None
    """Run verification on the workers of this queue."""
