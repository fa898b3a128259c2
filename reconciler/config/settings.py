"""What reconciler.yaml says, once it is validated. `make schemas` writes this file, so do not edit it.

The models in `settings_file.py` hold the defaults and the meaning of each key. Importing pydantic would double the time
of an idle tick, so everything else reads these frozen copies. Only an empty value is left out when one is stored, so a
new default never changes what an old record says.
"""

from typing import Literal

from reconciler.config.compiled import (
    AgentKind,
    Argv,
    EvidenceLevel,
    Examiner,
    IntakeSettings,
    MergePolicy,
    Review,
    SandboxMode,
)
from reconciler.config.values import Value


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
    agent: AgentKind
    command: tuple[str, ...] | None = None
    model: str | None = None
    args: tuple[str, ...] = ()
    slots: int
    fallback: str | None = None
    max_window_percent: float | None = None
    stronger: str | None = None
    prices: Prices | None = None
    env: tuple[str, ...] = ()
    sandbox: SandboxMode
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    resources: Resources | None = None
    task_queue: str | None = None
    chat_id: int | None = None
    key_file: str | None = None
    stop_command: tuple[str, ...] | None = None
    sandbox_is_default: bool = False

    @property
    def takes_prompts(self) -> bool:
        """Whether the team has an agent. One without runs only the commands of `run` steps."""
        return self.agent != "command" or bool(self.command)


class TestsSettings(Value, frozen=True, kw_only=True):
    reports: tuple[str, ...] = ()
    select: tuple[str, ...] | None = None


class ServiceSettings(Value, frozen=True, kw_only=True):
    command: tuple[str, ...]
    ready: tuple[str, ...]
    ready_seconds: float
    variables: dict[str, str] = {}


class QueueSettings(Value, frozen=True, kw_only=True):
    parallel: int
    batch: int
    flaky_retries: int


class DefaultResources(Value, frozen=True, kw_only=True):
    paths: tuple[str, ...]
    forbidden_paths: tuple[str, ...] = ()
    commands: tuple[str, ...] | None = None
    ttl_hours: float | None = None
    merge_policy: MergePolicy | None = None


class TieredRules(Value, frozen=True, kw_only=True):
    min_evidence: EvidenceLevel
    max_files: int
    max_lines: int
    max_removed_lines: int
    max_deleted_files: int
    max_binary_files: int
    protected_paths: tuple[str, ...]
    also_protected: tuple[str, ...] = ()


class RepositorySettings(Value, frozen=True, kw_only=True):
    path: str
    branch: str
    setup: tuple[Argv, ...] = ()
    verify: tuple[Argv, ...] = ()
    required_verify: tuple[Argv, ...] = ()
    include_ignored: tuple[str, ...] = ()
    test_paths: tuple[str, ...]
    also_test_paths: tuple[str, ...] = ()
    tests: TestsSettings
    services: dict[str, ServiceSettings] = {}
    prove: bool = False
    review: Review | None = None
    examiner: Examiner | None = None
    instructions: str | None = None
    reuse_setup: bool
    setup_inputs: tuple[str, ...] = ()
    queue: QueueSettings
    merge_policy: MergePolicy
    allowed_merge_policies: tuple[MergePolicy, ...]
    default_resources: DefaultResources | None = None
    commit_message: str
    health_probe: tuple[str, ...] | None = None
    remote: str | None = None
    pr_command: tuple[str, ...] | None = None
    tiered: TieredRules
    stack: int
    name: str = ""


class ForgeSettings(Value, frozen=True, kw_only=True):
    kind: Literal["github", "gitea"]
    url: str
    repository: str
    token_env: str
    trusted: tuple[str, ...] | None = None
    trusted_bots: tuple[str, ...] = ()
    poll_seconds: float
    max_rounds: int
    intake: IntakeSettings | None = None

    @property
    def address(self) -> str:
        return f"{self.url}/{self.repository}".casefold()


class FurtherRepositorySettings(RepositorySettings, frozen=True, kw_only=True):
    forge: ForgeSettings | None = None


class LimitSettings(Value, frozen=True, kw_only=True):
    daily_tokens: int
    daily_usd: float | None = None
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
    approver_ids: tuple[int, ...] = ()


class AppriseSettings(Value, frozen=True, kw_only=True):
    urls_env: str


class NotifySettings(Value, frozen=True, kw_only=True):
    telegram: TelegramSettings | None = None
    apprise: AppriseSettings | None = None
    remind_minutes: float
    digest_at: str


class PickupSettings(Value, frozen=True, kw_only=True):
    driver_enabled: bool = False
    real_wake_enabled: bool = False
    activation_epoch: float | None = None
    coordinator: str | None = None
    proof_wait_seconds: float
    timer_max_age_minutes: float


class TlsSettings(Value, frozen=True, kw_only=True):
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    server_name: str | None = None


class TemporalSettings(Value, frozen=True, kw_only=True):
    address: str
    namespace: str
    api_key_env: str
    tls: TlsSettings | None = None
    heartbeat_timeout_seconds: float
    verify_queue: str | None = None


class PathSettings(Value, frozen=True, kw_only=True):
    events: str
    heartbeats: str
    gates: str
    locks: str
    incoming: str
    global_lock: str | None = None


class Settings(Value, frozen=True, kw_only=True):
    teams: dict[str, TeamSettings]
    repository: RepositorySettings
    repositories: dict[str, FurtherRepositorySettings] = {}
    timezone: str
    limits: LimitSettings
    watchdog: WatchdogSettings
    approvers: tuple[str, ...] = ()
    env_file: str | None = None
    notify: NotifySettings
    pickup: PickupSettings
    temporal: TemporalSettings
    paths: PathSettings
    forge: ForgeSettings | None = None
