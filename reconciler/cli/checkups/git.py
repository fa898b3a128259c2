"""Whether git and the repository can take a task that has a scope."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator

from reconciler.cli.checkups import Diagnosis
from reconciler.guards.text import one_line
from reconciler.loop.reconciler import Reconciler
from reconciler.spec.catalog import SETTINGS_FILE

_OLDEST = (2, 38)  # The first that merges without a checkout.
_TIMEOUT_S = 20


def _git(*words: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["git", *words], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"git gave no answer within {_TIMEOUT_S}s") from None


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    # A workspace that only runs commands needs no repository.
    needed = any(step.work.scope for file in reconciler.spec.files if file.valid for step in file.blueprint().steps)
    trouble = "error" if needed else "warning"
    found = re.search(r"(\d+)\.(\d+)[\d.]*", _git("--version").stdout) if shutil.which("git") else None
    if found is None or (int(found[1]), int(found[2])) < _OLDEST:
        detail = f"git {found[0]} is too old" if found else "git is not on the PATH"
        fix = f"install git {_OLDEST[0]}.{_OLDEST[1]} or newer"
        yield Diagnosis("git", trouble, f"{detail}, so no task with a scope can run", fix)
        return
    yield Diagnosis("git", "ok", f"git {found[0]}")
    path, branch = reconciler.site.layout.repository, reconciler.site.settings.repository.branch
    if problem := _repository_problem(reconciler):
        yield Diagnosis("repository", trouble, f"no task with a scope can run: {problem[0]}", problem[1])
    else:
        yield Diagnosis("repository", "ok", f"changes land on {branch} of {path}")


def _repository_problem(reconciler: Reconciler) -> tuple[str, str] | None:
    """What is wrong, and the fix."""
    path, settings = str(reconciler.site.layout.repository), reconciler.site.settings.repository
    here = f"git -C {shlex.quote(path)}"
    if (opened := _git("-C", path, "rev-parse", "--git-dir")).returncode:
        fix = f"set repository.path in {SETTINGS_FILE}, or run `git init -b {settings.branch} {shlex.quote(path)}`"
        return f"git cannot open {path} ({one_line(opened.stderr)})", fix
    if _git("-C", path, "rev-parse", "--verify", "--quiet", f"refs/heads/{settings.branch}^{{commit}}").returncode:
        others = _git("-C", path, "for-each-ref", "--count=5", "--format=%(refname:short)", "refs/heads").stdout.split()
        if not others:
            return f"{path} has no commit yet", f"make one on {settings.branch}, with `{here} commit`"
        return f"{path} has no branch {settings.branch}", f"set repository.branch to one of {', '.join(others)}"
    if settings.remote and settings.remote not in _git("-C", path, "remote").stdout.split():
        return f"{path} has no remote by the name in repository.remote", f"add it with `{here} remote add`"
    return None
