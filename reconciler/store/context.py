"""What a handler gets to work with."""

import copy
import io
import os
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from reconciler.config.repositories import about, every_repository
from reconciler.config.settings import Settings
from reconciler.core.effects import EffectResult
from reconciler.errors import Refused
from reconciler.files import Unreadable, read_text, signature
from reconciler.process.launcher import Launcher
from reconciler.store.layout import Layout
from reconciler.store.store import Store

_ENV_FILE_BYTES_MAX = 1024 * 1024


class Clock:
    def now(self) -> float:
        return time.time()

    def uptime(self) -> float:
        return time.monotonic()


class Context:
    def __init__(self, root: Path, settings: Settings, clock: Clock | None = None) -> None:
        self.settings = settings
        self.layout = Layout(root, settings)
        self.clock = clock or Clock()
        self.store = Store(self.layout)
        """Within a job, call `refresh` before reading it."""
        self.launcher = Launcher()
        self.results: dict[str, EffectResult] = {}
        """The results of the quick effects that this process has done."""
        self.memo: dict[Any, Any] = {}
        """Where handlers keep what saves them work. Nothing may depend on it."""
        self.unsynced: set[Path] = set()
        """Folders to sync once for all of a pass's effects, before any of those counts as done."""
        self.deferred: dict[str, Callable[[], object]] = {}
        """Slow reads that a query has put off, under the writer lock. The engine does them, and plans again."""
        self._env_file_seen: str | None = None

    def reconfigure(self, settings: Settings) -> None:
        self.settings = settings
        self.layout = self.store.layout = Layout(self.layout.root, settings)
        self.__dict__.pop("environment", None)

    def about(self, repository: str) -> "Context":
        """The same, for code that is about one repository. Only the original is to be closed."""
        own = copy.copy(self)
        own.settings = about(self.settings, repository)
        own.layout = Layout(self.layout.root, own.settings)
        return own

    def notice_env_file(self) -> None:
        """A secret that is put right takes effect without a restart."""
        seen = self.settings.env_file and signature(self.layout.resolve(self.settings.env_file))
        if seen != self._env_file_seen:
            self._env_file_seen = seen
            self.__dict__.pop("environment", None)

    def job(self, key: str) -> Path:
        return self.layout.jobs / key

    @cached_property
    def environment(self) -> dict[str, str]:
        """Our own variables and those of `env_file`, secrets included."""
        if not self.settings.env_file:
            return dict(os.environ)
        from dotenv import dotenv_values

        path = self.layout.resolve(self.settings.env_file)
        try:
            values = dotenv_values(stream=io.StringIO(read_text(path, _ENV_FILE_BYTES_MAX)), interpolate=False)
        except FileNotFoundError:
            raise Refused(f"env_file names {path}, which is not a file") from None
        except Unreadable as problem:
            raise Refused(f"env_file names {path}, which {problem}") from None
        return {name: value for name, value in values.items() if value is not None} | dict(os.environ)

    def close(self) -> None:
        self.launcher.close()
        self.store.close()


def key_files(context: Context) -> list[Path]:
    """The files that hold our own keys. No agent or check gets these."""
    settings = context.settings
    names = [settings.env_file, settings.temporal.tls and settings.temporal.tls.key_file]
    names += [team.key_file for team in settings.teams.values()]
    return [context.layout.resolve(name) for name in names if name]


def without_our_secrets(context: Context) -> dict[str, str]:
    """The environment of the operator's own commands, such as a gate's check."""
    settings = context.settings
    ours = {"TELEGRAM_BOT_TOKEN", "RECONCILE_WEB_TOKEN", "FORGE_TOKEN", settings.temporal.api_key_env}
    ours |= {settings.notify.telegram.token_env} if settings.notify.telegram else set()
    ours |= {settings.notify.apprise.urls_env} if settings.notify.apprise else set()
    ours |= {each.forge.token_env for each in every_repository(settings).values() if each.forge}
    return {name: value for name, value in context.environment.items() if name not in ours}
