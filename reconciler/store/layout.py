"""Where everything is in a workspace."""

import os
from pathlib import Path

from reconciler.config.catalog import SETTINGS_FILE
from reconciler.config.compiled import Scope
from reconciler.config.settings import Settings
from reconciler.errors import Refused
from reconciler.tasks.model.task import TaskFields, terms_of

LAST_GOOD_SETTINGS = "state/last-good-settings.json"
OWNER_FILE = ".reconciler-workspace"
"""Beside clones that are kept outside their workspace. It holds the workspace's path."""


def owner_of(folder: Path) -> Path | None:
    try:
        return Path(os.fsdecode((folder / OWNER_FILE).read_bytes()))
    except OSError:
        return None


def _owner_of_clone(here: Path) -> Path | None:
    """The outermost decides, since an agent can write whatever it likes in its clone."""
    owners = (owner_of(folder.parent) for folder in reversed(here.parents) if folder.name == "clones")
    return next(filter(None, owners), None)


def find_root(start: str | Path) -> Path:
    here = Path(start).resolve()
    if not here.is_dir():
        raise Refused(f"{start} is not a folder")
    for folder in (here, *here.parents):
        if os.path.lexists(folder / SETTINGS_FILE):
            return folder
        if (folder / "reconciler.yml").exists():
            raise Refused(f"rename {folder / 'reconciler.yml'} to {SETTINGS_FILE}")
    if owner := _owner_of_clone(here):
        return owner
    # Work can still be looked at and stopped where the settings have been deleted.
    for folder in (here, *here.parents):
        if os.path.exists(folder / "state/ledger.jsonl") and os.path.exists(folder / LAST_GOOD_SETTINGS):
            return folder
    raise Refused(f"there is no {SETTINGS_FILE} in {here} or above it. Run `reconcile init`, or pass -C DIR")


def find_owning_root(start: str | Path) -> Path:
    """The workspace of a command that is run in a task's clone, which may hold a copy of reconciler.yaml."""
    root = _owner_of_clone(Path(start).resolve()) or find_root(start)
    return next((folder for folder in root.parents if root.is_relative_to(folder / "state/clones")), root)


class Layout:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.root = root
        self.settings = settings
        self.state = root / "state"
        self.ledger = self.state / "ledger.jsonl"
        self.segments = self.state / "ledger"
        self.archive = self.state / "archive"
        self.archive_index = self.state / "archive-index"
        self.texts = self.state / "texts"
        self.jobs = self.state / "jobs"
        self.logs = self.state / "logs"
        self.prompts = self.state / "prompts"
        self.exchange = self.state / "exchange"
        self.clones = self.state / "clones"
        self.setups = self.state / "setups"
        self.trash = self.state / "trash"
        self.remote = self.state / "remote"
        self.cache = self.state / "cache"
        self.quarantine = self.state / "quarantine"
        self.mirrors = root / ".reconciler-mirrors"
        """On a worker, clones borrow their objects from here. The sandbox hides `state`, so it is not in there."""
        self.rejected_branches = self.state / "rejected-branches"
        self.tallies = self.state / "tallies.jsonl"
        self.reserve = self.state / "reserve"
        self.health = self.state / "health.json"
        self.writer_lock = self.state / "writer.lock"
        self.memory = root / "memory"
        self.reports = self.memory / "reports"
        self.capabilities = self.memory / "capabilities"
        self.deaths = self.memory / "logs" / "watchdog-deaths.jsonl"
        self.pending_actions = self.memory / "pending-actions.json"
        self.task_timers = self.memory / "task-timers.json"

        paths = settings.paths
        self.events = self.resolve(paths.events)
        self.heartbeats = self.resolve(paths.heartbeats)
        self.gates = self.resolve(paths.gates)
        self.locks = self.resolve(paths.locks)
        self.incoming = self.resolve(paths.incoming)
        self.global_lock = self.resolve(paths.global_lock) if paths.global_lock else None
        self.repository = self.resolve(settings.repository.path)
        self.repositories = (self.repository, *(self.resolve(each.path) for each in settings.repositories.values()))

    def resolve(self, configured: str) -> Path:
        """A path from reconciler.yaml."""
        return Path(os.path.normpath(self.root / os.path.expanduser(configured)))

    def workdir(self, task: TaskFields) -> Path:
        """Where a task works, worked or will work. A clone exists only in between, and nothing stands in for it."""
        return self.workdir_for(task.id, task.spec.scope)

    def workdir_for(self, task_id: str, scope: Scope | None) -> Path:
        return self.clones / task_id if scope else self.root

    def repository_of(self, task: TaskFields) -> Path:
        return self.resolve(terms_of(task).target.repository)

    def log(self, key: str) -> Path:
        """The output of an attempt or job."""
        return self.logs / f"{key}.log"

    def error_log(self, key: str) -> Path:
        """An agent's stderr, kept apart so that it cannot break up the event stream."""
        return self.logs / f"{key}.err"

    def command_times(self, key: str) -> Path:
        return self.logs / f"{key}.times"

    def prompt(self, key: str) -> Path:
        return self.prompts / f"{key}.md"

    def result(self, key: str) -> Path:
        return self.exchange / f"{key}/result.json"

    def agent_home(self, task_id: str) -> Path:
        """What a strict sandbox has for a home folder, through all the attempts of a task."""
        return self.exchange / f"{task_id}@home"

    def planned_tasks(self, key: str) -> Path:
        return self.exchange / key / "tasks"

    def heartbeat(self, key: str) -> Path:
        return self.exchange / f"{key}/heartbeat"
