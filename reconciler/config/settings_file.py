"""reconciler.yaml as people write it. Each setting is written here once, with its default and its meaning.

`make schemas` derives the rest: the JSON Schema, and the frozen copy in `settings.py` that other code reads.
"""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, computed_field

from reconciler.config.compiled import AgentKind, SandboxMode
from reconciler.config.fields import Choice, Command, Count, Listed, Many, Name, Positive, Seconds, Span, Text, Zone
from reconciler.config.guards.hosts import FIRST_OPEN_PORT, parse_entry
from reconciler.config.parsing import Model
from reconciler.config.settings import Settings
from reconciler.config.settings_forge import Forge, frozen_forge
from reconciler.config.settings_repository import Repository, default_policy
from reconciler.config.settings_services import Notify, Temporal


def _off_if_false(value: Any) -> Any:
    """A YAML 1.1 library that reads `off` writes `false` back."""
    return "off" if str(value).lower() == "false" else value


def _without_dollar_sign(value: Any) -> Any:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def _without_percent_sign(value: Any) -> Any:
    return value.strip().removesuffix("%").strip() if isinstance(value, str) else value


Dollars = Annotated[float, Field(ge=0, le=10**9), BeforeValidator(_without_dollar_sign)]


class Prices(Model):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    """Default: as `input`."""
    cache_write: Dollars | None = None
    """Default: as `input`."""


def _host(text: str) -> str:
    try:
        parse_entry(text)
    except ValueError as error:
        raise ValueError(f"'{text[:300]}' cannot be used: {error}") from None
    return text.strip()


def _open_port(port: int) -> int:
    if port < FIRST_OPEN_PORT:
        raise ValueError(f"a port below {FIRST_OPEN_PORT} cannot be forwarded; have the service listen on a higher one")
    return port


class Resources(Model):
    """What one attempt may use. Past a limit it is stopped."""

    memory_mb: Positive | None = None
    processes: Positive | None = None
    disk_mb: Positive | None = None
    """What it may add to its clone, its caches and its temporary files."""


class Team(Model):
    agent: Choice[AgentKind] = "command"
    command: Command | None = None
    """The argv of a plain agent, which gets the prompt on stdin. For `acp`, the agent's argv. For the others it
    replaces the executable."""
    model: Text | None = None
    args: Many[Text] = []
    """More arguments for the agent."""
    slots: Positive = 1
    """How many tasks the team works on at once."""
    fallback: Name | None = None
    """The team that takes over while this one is at its usage limit, or in an outage."""
    max_window_percent: Annotated[float, Field(gt=0, le=100), BeforeValidator(_without_percent_sign)] | None = None
    """The team starts nothing while this much of a usage window of its subscription is used. For claude and codex."""
    stronger: Name | None = None
    """The team that gets one attempt at a task which has used all its attempts with this one."""
    prices: Prices | None = None
    """What tokens cost, for an agent that names no cost of its own."""
    env: Many[Text] = []
    """Names of the variables to pass on, besides the agent's own."""
    sandbox: Annotated[Choice[SandboxMode], BeforeValidator(_off_if_false)] = "strict"
    writable: Many[Text] = []
    """Folders that a sandboxed agent may also write."""
    readable: Many[Text] = []
    """What a strict sandbox shows of the home folder."""
    hosts: Listed[Annotated[Text, AfterValidator(_host)]] = []
    """What a strict sandbox may reach, besides the model's host: names, `*.name`, addresses and ranges."""
    ports: Annotated[
        Listed[Annotated[int, Field(ge=1, le=65535), AfterValidator(_open_port)]], Field(max_length=100)
    ] = []
    """The ports of this machine's loopback that a strict sandbox may reach."""
    resources: Resources | None = None
    task_queue: Text | None = None
    """Run attempts on the Temporal workers of this queue."""
    chat_id: int | None = None
    """The chat of a cokacdir bot."""
    key_file: Text | None = None
    """The file that holds a cokacdir bot's key."""
    stop_command: Command | None = None
    """Stops a running cokacdir task, for builds that can."""

    @computed_field(return_type=bool)
    def sandbox_is_default(self) -> bool:
        """The operator has named no `sandbox`, so nobody has chosen what it keeps from the team."""
        return "sandbox" not in self.model_fields_set

    @property
    def takes_prompts(self) -> bool:
        """Whether the team has an agent. One without runs only the commands of `run` steps."""
        return self.agent != "command" or bool(self.command)


class Limits(Model):
    daily_tokens: Positive = 1_000_000
    daily_usd: Dollars | None = None
    """Like `daily_tokens`, for the cost that agents name or that their team's `prices` give."""
    concurrent_pipelines: Positive = 3
    pipeline_starts_per_day: Positive = 20
    attempts_per_step: Positive = 2
    questions_per_task: Positive = 5
    """How often an agent may ask and be answered. The question after that escalates its task."""
    retry_delay_seconds: Seconds = 10
    task_tokens: Positive = 200_000
    """The budget of a dispatched task that names none."""
    estimated_tokens_per_minute: Count = 2_000
    """What an agent that reports no usage is taken to spend."""
    retention_days: Span = 30
    """How long finished work, logs and history are kept. Older ones are pruned daily, and by `gc`."""
    min_free_disk_mb: Count | None = None
    """With less free space, nothing new starts. Default: 500, or a tenth of a small disk. 0 turns the check off."""


class Watchdog(Model):
    stale_seconds: Span = 600
    """An agent that shows no life for this long is stopped."""
    stop_grace_seconds: Seconds = 3
    report_grace_seconds: Seconds = 60
    """An agent that has reported, and is then silent for this long, is closed out."""
    usage_limit_pause_seconds: Span = 1800
    """How long a team rests at a usage limit that names no reset time."""
    outage_hours: Span = 3
    """A task that has met nothing but outages for this long is escalated."""


def _epoch_seconds(value: Any) -> Any:
    if not isinstance(value, str) or value.replace(".", "", 1).isdecimal():
        return value
    moment = datetime.fromisoformat(value)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class Pickup(Model):
    """Results of tasks that we did not dispatch, and living beside older scripts."""

    driver_enabled: bool = False
    real_wake_enabled: bool = False
    activation_epoch: (
        Annotated[float, BeforeValidator(_epoch_seconds), WithJsonSchema({"type": ["number", "string"]})] | None
    ) = None
    """Seconds since 1970, or an ISO 8601 time (UTC unless it has an offset). Older results stay untouched."""
    coordinator: Name | None = None
    """The cokacdir team that gets reports and is woken."""
    proof_wait_seconds: Seconds = 900
    """How long "not found or denied" counts as a run that has not ended yet."""
    timer_max_age_minutes: Span = 240
    """An entry of task-timers.json that is older no longer makes its team busy."""


class Paths(Model):
    """Other places for shared files, relative to the workspace."""

    events: Text = "memory/events"
    heartbeats: Text = "memory/heartbeats"
    gates: Text = "state/gates"
    locks: Text = "state/locks"
    incoming: Text = "state/incoming"
    global_lock: Text | None = None
    """An older scheduler's lock file, held during each pass."""


class FurtherRepository(Repository):
    forge: Forge | None = None
    """Its own GitHub or Gitea."""


class SettingsFile(Model):
    # `model_construct` spares building a validator for each section that is left out.
    teams: Annotated[dict[Name, Team], Field(min_length=1)]
    repository: Repository = Field(default_factory=Repository.model_construct)
    repositories: dict[Name, FurtherRepository] = {}
    """Further repositories, by the names that tasks give."""
    timezone: Zone = "UTC"
    """The time zone of schedules and the budget day."""
    limits: Limits = Field(default_factory=Limits.model_construct)
    watchdog: Watchdog = Field(default_factory=Watchdog.model_construct)
    approvers: Many[Text] = []
    """User names that may approve. Default: the owner of reconciler.yaml."""
    env_file: Text | None = None
    """A file of NAME=value lines, for ticks that a timer starts."""
    notify: Notify = Field(default_factory=Notify.model_construct)
    pickup: Pickup = Field(default_factory=Pickup.model_construct)
    temporal: Temporal = Field(default_factory=Temporal.model_construct)
    paths: Paths = Field(default_factory=Paths.model_construct)
    forge: Forge | None = None
    """GitHub or Gitea, for issues and pull requests."""


def _frozen_repository(repository: Repository, forge: Forge | None, name: str) -> dict[str, Any]:
    own = {"name": name, "merge_policy": default_policy(repository), "forge": forge and frozen_forge(forge, repository)}
    return repository.model_dump(exclude={"forge"}) | own


def freeze_settings(written: SettingsFile, first_name: str = "") -> Settings:
    """`first_name` is what `repository` is called beside further ones."""
    first = _frozen_repository(written.repository, written.forge, first_name if written.repositories else "")
    further = {name: _frozen_repository(each, each.forge, name) for name, each in written.repositories.items()}
    frozen: dict[str, Any] = written.model_dump(exclude={"forge", "repository", "repositories"})
    return msgspec.convert(frozen | {"forge": first["forge"], "repository": first, "repositories": further}, Settings)
