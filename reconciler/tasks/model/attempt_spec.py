"""All that a machine needs to know to run one attempt, with no workspace at hand."""

from reconciler.config.compiled import Argv, SandboxMode, Scope
from reconciler.config.settings import Resources
from reconciler.config.values import Value
from reconciler.tasks.model.session import Session


class AttemptSpec(Value, frozen=True, kw_only=True):
    """What an attempt's agent is started with.

    It holds no secret and no path of the workspace, so it can be sent to another machine.
    """

    task: str
    attempt: int
    timeout_s: float
    grace_s: float
    stale_s: float = 600
    agent: str = "command"
    """The dialect. A `run` step is a plain command, whatever its team."""
    command: Argv = ()
    """Empty for the dialect's own executable."""
    model: str | None = None
    args: Argv = ()
    prompted: bool = False
    resumes: Session | None = None
    trial: bool = False
    """The program is only to show that it starts."""
    reviews: bool = False
    """Whether the agent judges another task's change."""
    plans: bool = False
    """Whether the agent writes task files."""
    env: tuple[str, ...] = ()
    """The names of the team's variables."""
    scope: Scope | None = None
    sandbox: SandboxMode = "off"
    writable: tuple[str, ...] = ()
    resources: Resources | None = None
    allowance: int | None = None
    """The tokens after which a strict sandbox's gateway refuses requests."""
    mends_services: bool = False
    """Its earlier work keeps a service from starting, so the agent starts even without that."""
