"""Validated work in the form that is frozen into records."""

import hashlib
from typing import Literal

import msgspec
from msgspec import field

from reconciler.config.values import Value

Argv = tuple[str, ...]
MergePolicy = Literal["auto", "tiered", "manual", "pr", "none"]
BlastRadius = Literal["step", "team", "pipeline"]
Approval = Literal["each_run", "each_version"]
SandboxMode = Literal["auto", "required", "strict", "off"]
AgentKind = Literal["command", "claude", "codex", "gemini", "acp", "cokacdir", "external"]
EvidenceLevel = Literal["unchecked", "passing", "proven", "confirmed"]
ACCESS_SETTINGS = ("hosts", "ports", "readable", "writable", "env")
"""Those of a team's settings that say what its checks can reach."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Scope(Value, frozen=True, kw_only=True):
    paths: tuple[str, ...]
    merge_policy: MergePolicy
    forbidden_paths: tuple[str, ...] = ()
    commands: tuple[str, ...] | None = None
    ttl_hours: float | None = None
    ceiling: tuple[str, ...] | None = None
    """The operator's globs, if an agent has planned the task. Each path must match one of them as well."""


class Review(Value, frozen=True, kw_only=True):
    team: str
    rounds: int


class Examiner(Value, frozen=True, kw_only=True):
    team: str


class Ceiling(Value, frozen=True, kw_only=True):
    """The most that the tasks which a step's agent plans may be given."""

    teams: tuple[str, ...]
    max_tasks: int
    scope: Scope
    approval: bool = True
    repository: str = ""


class TicketKeys(Value, frozen=True, kw_only=True):
    """What a task's file says of the things that can be overruled later. `edit` tells by it what a new file changes."""

    teams: tuple[str, ...] = ()
    priority: int = 0
    token_budget: int | None = None
    depends_on: tuple[str, ...] = ()


class TaskSpec(Value, frozen=True, kw_only=True):
    """What one task is to do: a command or a prompt."""

    timeout_s: float
    title: str = ""
    command: Argv = ()
    prompt_digest: str | None = field(default=None, name="prompt")
    """The digest of a stored text."""
    placeholders: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    """Workspace files that are added to the prompt."""
    scope: Scope | None = None
    repository: str = ""
    """One of `repositories`. Empty for `repository`."""
    needs_named_sandbox: bool = False
    """Whether this is a prompt with no scope, which starts only on a team whose `sandbox` the operator has chosen."""
    attempts: int | None = None
    """How many may fail before it does. Without a number, `limits.attempts_per_step` says."""
    verify: tuple[Argv, ...] | None = None
    """Its own checks, which run after the repository's."""
    replace_verify: bool = False
    """Its own checks stand in for the repository's `verify`."""
    review: Review | None = None
    skips_review: bool = False
    """Its author has opted out of the repository's review."""
    examiner: Examiner | None = None
    skips_examiner: bool = False
    """Its author has opted out of the repository's examiner."""
    pins: dict[str, str] = {}
    waivers: dict[str, str] = {}
    """Guard rules that a person has waived, each with their reason."""
    token_estimate: int = 0
    allow_empty: bool = False
    has_own_timeout: bool = False
    """Its author has said how long it may take. A command may then be silent for all that time."""
    prove: bool | None = None
    """None leaves it to the repository's settings."""
    priority: int = 0
    """A higher one starts first."""
    pool: tuple[str, ...] = ()
    """If several teams may run it: all of them. The first with a free slot does."""
    spawns: Ceiling | None = None
    """The limits on the tasks that this one plans, if it plans any."""
    ticket: TicketKeys = TicketKeys()

    @property
    def opts_out(self) -> bool:
        """Whether it asks for less evidence than its repository may."""
        return self.skips_review or self.skips_examiner or self.prove is False


class GateRule(Value, frozen=True, kw_only=True):
    id: str
    check: Argv = ()
    approval: Approval | None = None
    wait: bool = False
    timeout_s: float = 600
    recheck_s: float = 0
    description: str = ""


class StepRule(Value, frozen=True, kw_only=True):
    id: str
    team: str
    spec: TaskSpec = field(name="work")
    needs: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()


class Trigger(Value, frozen=True, kw_only=True):
    schedule: str | None = None
    event: str | None = None
    timezone: str | None = None
    catch_up: Literal["latest", "none"] = "latest"
    overlap: Literal["skip", "queue"] | None = None


class CompiledPipeline(Value, frozen=True, kw_only=True):
    """A valid pipeline, ready to be run."""

    id: str
    version: str
    token_budget: int
    blast_radius: BlastRadius
    allowed_teams: tuple[str, ...]
    params: dict[str, str]
    gates: tuple[GateRule, ...]
    steps: tuple[StepRule, ...]
    texts: dict[str, str]
    """Prompts, by digest."""
    description: str = ""


class TaskFile(Value, frozen=True, kw_only=True):
    """A valid task file, ready to be dispatched."""

    id: str
    spec: TaskSpec = field(name="work")
    text: str
    token_budget: int | None = None
    team: str = ""
    """Its team, or the first of its pool."""
    depends_on: tuple[str, ...] = ()


def scope_hash(scope: Scope | None) -> str:
    return digest(msgspec.json.encode(scope, order="sorted").decode())


def published_scope(scope: Scope) -> dict[str, object]:
    """As scripts read it in `memory/capabilities/`: every rule, and the ceiling only where there is one."""
    return {key: rule for key, rule in msgspec.structs.asdict(scope).items() if rule or key != "ceiling"}


class IntakeSettings(Value, frozen=True, kw_only=True):
    label: str
    team: str
    token_budget: int | None
    spec: TaskSpec
    """All but the words, which come from the issue."""
