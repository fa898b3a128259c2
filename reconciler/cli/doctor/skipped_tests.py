"""Names what tests lack that skip in the sandbox and run outside it: a variable, or a port of this machine.

A skipped test seldom says what it has missed, so this looks at what the tests' files mention and the sandbox withholds.
That is a likely cause and no proof; the next trial is the proof. It connects to nothing, and shows no variable's value.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reconciler.checks.model.jobs import SkippedTest
from reconciler.config.guards.globs import first_match
from reconciler.config.guards.hosts import FIRST_OPEN_PORT
from reconciler.config.settings import TeamSettings
from reconciler.git.repository import Repository
from reconciler.sandbox.environment import allowed_environment
from reconciler.store.context import Context, without_our_secrets

_OF_THE_SHELL = re.compile(r"_|PWD|OLDPWD|SHLVL|PS\d|COLUMNS|LINES|GIT_.*|RECONCILE_.*")
_NAMES_AN_INSTALLATION = re.compile(
    r"(?i)VIRTUAL_ENV.*|CONDA_.*|UV_PROJECT.*|PIP_(TARGET|PREFIX|USER|PYTHON)|npm_config_(prefix|global)|BUNDLE_.*"
)
"""With one of these, `setup` would install a clone that is about to be removed into the operator's own environment."""
_USUAL_PORTS = {
    "postgres|psycopg|asyncpg": 5432,
    "mysql|mariadb": 3306,
    "redis|valkey": 6379,
    "mongo": 27017,
    "memcache": 11211,
    "amqp|rabbitmq": 5672,
    "elasticsearch|opensearch": 9200,
}
"""A client connects to these without being told."""
_LISTENING = "0A"
_FILES_READ = 2000
_TESTS_LOOKED_UP = 50


class Lacks(NamedTuple):
    variables: list[str]
    ports: list[int]


def operators_variables(context: Context) -> tuple[str, ...]:
    """The names of those that the operator's own run of the tests would have. The keys in `env_file` are for agents."""
    names = without_our_secrets(context).keys() & os.environ.keys()
    return tuple(sorted(n for n in names if not (_OF_THE_SHELL.fullmatch(n) or _NAMES_AN_INSTALLATION.fullmatch(n))))


def find_lacks(
    context: Context, team: TeamSettings, commit: str, tests: Collection[SkippedTest], test_paths: Sequence[str]
) -> Lacks:
    """What the tests' own files mention, or else what any test file does, since a shared fixture may skip them."""
    given = allowed_environment(context, team.env)
    withheld = [name for name in operators_variables(context) if name not in given]
    # Only a strict sandbox has a loopback of its own.
    closed = _listening_ports() - set(team.ports) if team.sandbox == "strict" else set[int]()
    texts, some = _test_files(context, commit, test_paths), list(tests)[:_TESTS_LOOKED_UP]
    own = [text for path, text in texts.items() if any(_holds(path, text, test) for test in some)]
    for text in ("\n".join(own), "\n".join(texts.values())):
        words = set(re.findall(r"\w+", text))
        variables = [name for name in withheld if name in words]
        text += "".join(f"\n{os.environ.get(name, '')}" for name in (*variables, *team.env) if name in words)
        if (ports := sorted(closed.intersection(_ports_in(text)))) or variables:
            return Lacks(variables, ports)
    return Lacks([], [])


def _holds(path: str, text: str, test: SkippedTest) -> bool:
    return f"/{path}".endswith(f"/{test.file}") if test.file else test.name in text


def _test_files(context: Context, commit: str, test_paths: Sequence[str]) -> dict[str, str]:
    with Repository(context.layout.repository) as repository:
        # This lists the files that are text, and no submodule.
        found = repository.objects.fields("grep", "-zIl", "-e", "", commit, ok=(0, 1))
        paths = (name.partition(":")[2] for name in found)
        tests = [path for path in paths if path.isprintable() and first_match(test_paths, path)][:_FILES_READ]
        return {path: repository.blob(f"{commit}:{path}").decode(errors="replace") for path in tests}


def _ports_in(text: str) -> Iterator[int]:
    yield from map(int, re.findall(r"(?<![\w.])\d{4,5}(?![\w.])", text))
    yield from (port for client, port in _USUAL_PORTS.items() if re.search(client, text, re.IGNORECASE))


def _listening_ports() -> set[int]:
    """Those of this machine that a team's `ports` could name."""
    ports = set[int]()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError):
            rows = (line.split() for line in Path(table).read_text().splitlines()[1:])
            ports |= {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING}
    return {port for port in ports if port >= FIRST_OPEN_PORT}
