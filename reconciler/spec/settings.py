"""What reconciler.yaml says, once it is validated.

`settings_file.py` has the pydantic models, which hold the defaults and the meaning of each key. Importing pydantic
would double the time of an idle tick, so everything else reads these frozen copies. A test keeps the two alike.
"""

from typing import Literal

from reconciler.spec.compiled import Argv, MergePolicy, TaskSpec
from reconciler.spec.values import Value

SandboxMode = Literal["auto", "required", "strict", "off"]
EvidenceLevel = Literal["unchecked", "passing"]
AgentKind = Literal["command", "claude", "codex", "gemini", "acp", "cokacdir", "external"]


class Prices(Value, frozen=True, kw_only=True):
    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


class Resources(Value, frozen=True, kw_only=True):
    memory_mb: int | None = None
    processes: int | None = None
    disk_mb: int | None = None


class TeamSettings(Value, frozen=True, kw_only=True):
    """Each attempt stores a copy, so the usual values are defaults here."""

    agent: AgentKind = "command"
    command: Argv | None = None
    model: str | None = None
    args: Argv = ()
    slots: int = 1
    fallback: str | None = None
    prices: Prices | None = None
    env: tuple[str, ...] = ()
    sandbox: SandboxMode = "auto"
    sandbox_is_default: bool = False
    """The operator has named no `sandbox`, so nobody has chosen what it keeps from the team."""
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    resources: Resources | None = None
    task_queue: str | None = None
    chat_id: int | None = None
    key_file: str | None = None
    stop_command: Argv | None = None

    @property
    def takes_prompts(self) -> bool:
        """Whether the team has an agent. One without runs only the commands of `run` steps."""
        return self.agent != "command" or bool(self.command)


ACCESS_SETTINGS = ("hosts", "ports", "readable", "writable", "env")
"""Those of a team's settings that say what its checks can reach."""


class TieredRules(Value, frozen=True, kw_only=True):
    max_files: int
    max_lines: int
    max_removed_lines: int
    max_deleted_files: int
    max_binary_files: int
    protected_paths: tuple[str, ...]
    also_protected: tuple[str, ...]
    min_evidence: EvidenceLevel = "unchecked"


class DefaultResources(Value, frozen=True, kw_only=True):
    paths: tuple[str, ...]
    forbidden_paths: tuple[str, ...]
    commands: tuple[str, ...] | None
    ttl_hours: float | None
    merge_policy: MergePolicy | None


class QueueSettings(Value, frozen=True, kw_only=True):
    parallel: int
    batch: int
    flaky_retries: int


class RepositorySettings(Value, frozen=True, kw_only=True):
    path: str
    branch: str
    setup: tuple[Argv, ...]
    verify: tuple[Argv, ...]
    required_verify: tuple[Argv, ...]
    test_paths: tuple[str, ...]
    reuse_setup: bool
    setup_inputs: tuple[str, ...] = ()
    queue: QueueSettings
    include_ignored: tuple[str, ...] = ()
    merge_policy: MergePolicy
    allowed_merge_policies: tuple[MergePolicy, ...]
    default_resources: DefaultResources | None
    commit_message: str
    health_probe: Argv | None
    remote: str | None
    pr_command: Argv | None
    tiered: TieredRules


class LimitSettings(Value, frozen=True, kw_only=True):
    daily_tokens: int
    daily_usd: float | None
    concurrent_pipelines: int
    pipeline_starts_per_day: int
    attempts_per_step: int
    questions_per_task: int
    retry_delay_seconds: float
    task_tokens: int
    estimated_tokens_per_minute: int
    retention_days: float
    min_free_disk_mb: int | None = None


class WatchdogSettings(Value, frozen=True, kw_only=True):
    stale_seconds: float
    stop_grace_seconds: float
    report_grace_seconds: float
    usage_limit_pause_seconds: float
    outage_hours: float


class TelegramSettings(Value, frozen=True, kw_only=True):
    chat_id: str
    thread_id: int | None = None
    token_env: str
    api_url: str
    approver_ids: tuple[int, ...]


class AppriseSettings(Value, frozen=True, kw_only=True):
    urls_env: str


class NotifySettings(Value, frozen=True, kw_only=True):
    telegram: TelegramSettings | None
    apprise: AppriseSettings | None
    remind_minutes: float
    digest_at: str


class PickupSettings(Value, frozen=True, kw_only=True):
    driver_enabled: bool
    real_wake_enabled: bool
    activation_epoch: float | None
    coordinator: str | None
    proof_wait_seconds: float
    timer_max_age_minutes: float


class TlsSettings(Value, frozen=True, kw_only=True):
    ca_file: str | None
    cert_file: str | None
    key_file: str | None
    server_name: str | None


class TemporalSettings(Value, frozen=True, kw_only=True):
    address: str
    namespace: str
    api_key_env: str
    tls: TlsSettings | None
    heartbeat_timeout_seconds: float
    verify_queue: str | None


class IntakeSettings(Value, frozen=True, kw_only=True):
    label: str
    team: str
    token_budget: int | None
    spec: TaskSpec
    """All but the words, which come from the issue."""


class ForgeSettings(Value, frozen=True, kw_only=True):
    kind: Literal["github", "gitea"]
    url: str
    repository: str
    token_env: str
    trusted: tuple[str, ...] | None
    poll_seconds: float
    max_rounds: int
    intake: IntakeSettings | None = None

    @property
    def address(self) -> str:
        return f"{self.url}/{self.repository}".casefold()


class PathSettings(Value, frozen=True, kw_only=True):
    events: str
    heartbeats: str
    gates: str
    locks: str
    incoming: str
    global_lock: str | None


class Settings(Value, frozen=True, kw_only=True):
    teams: dict[str, TeamSettings]
    repository: RepositorySettings
    timezone: str
    limits: LimitSettings
    watchdog: WatchdogSettings
    approvers: tuple[str, ...]
    env_file: str | None
    notify: NotifySettings
    pickup: PickupSettings
    temporal: TemporalSettings
    paths: PathSettings
    forge: ForgeSettings | None = None
