"""What becomes of real agents' patches, right and wrong, with a recorded examiner and the default merge policy.

Usage: PATCH_CLONES=~/src SYMPY_PYTHON=~/py39/bin/python python -m tests.benchmarks verdicts

docs/verdicts.md says which clones and which Python. ISSUES="11618 12481" chooses issues, and LIST=1 prints each patch.
"""

import json
import os
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.measuring import RECONCILE, Figure
from tests.benchmarks.recorded_patches import Clone, read_issues, read_patches
from tests.support.project import git
from tests.support.workspace import Workspace

_ISSUES = (
    "11618 12481 13031 13551 14711 15345 17630 19040 19783 20154 20438 20801 21596 21847 22080 22714 23262 23534 "
    "23950 24213 24539 24661"
)
_OUTCOMES = {"done": "landed", "awaiting_approval": "asked"}
_TICKET = '---\nallowed_resources: {paths: ["**"]}\n---\n# Mend the fault\n'


def _project(folder, sympy, issue, python):
    """SymPy at the issue's commit. Its bytecode is committed, or every run would spend ten seconds compiling."""
    ws = Workspace(folder / "sympy")
    subprocess.run(["tar", "-x", "--exclude=doc"], input=sympy.git("archive", issue.base), cwd=ws.root, check=True)
    git(ws.root, "init", "-q", "-b", "main")
    (ws / ".git/info/exclude").write_text("/state/\n/memory/\n/reconciler.yaml\n")
    compiling = ["-m", "compileall", "-q", "--invalidation-mode=checked-hash", "-x", "/tests/|rubi|benchmarks", "sympy"]
    subprocess.run([python, *compiling], cwd=ws.root, capture_output=True)
    git(ws.root, "add", "-A")
    git(ws.root, "add", "-f", "sympy")
    git(ws.root, "commit", "-qm", "The issue's commit")
    pytest = [python, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--assert=plain", "-W", "ignore"]
    settings = {
        "teams": {
            name: {"command": ["sh", "-c", f'git apply "{folder}/{name}.patch"'], "sandbox": "off"}
            for name in ("author", "examiner")
        },
        "repository": {"verify": [[*pytest, *issue.test_files]], "examiner": {"team": "examiner"}},
        "limits": {"attempts_per_step": 1, "daily_tokens": 10**9},
    }
    ws.write("reconciler.yaml", settings)
    (folder / "examiner.patch").write_text(issue.exam)
    return ws


def _reconcile(ws, *words):
    return subprocess.run([RECONCILE, *map(str, words)], cwd=ws.root, capture_output=True, text=True, check=True).stdout


def _outcome(ws, name):
    """What the reconciler makes of the author's patch, and why. The project is then put back."""
    base = git(ws.root, "rev-parse", "HEAD")
    (ticket := ws.root.parent / f"{name}.md").write_text(_TICKET)
    _reconcile(ws, "dispatch", ticket, "--team", "author")
    _reconcile(ws, "watch", "--until-idle")
    shown = json.loads(_reconcile(ws, "show", name, "--json"))
    if shown["state"] == "awaiting_approval":
        _reconcile(ws, "cancel", name)
        _reconcile(ws, "watch", "--until-idle")
    git(ws.root, "reset", "-q", "--hard", base)
    return _OUTCOMES.get(shown["state"], "refused"), shown["reason"]


def _replay(folder, sympy, issue, patches, python):
    """Each patch that applies, with its outcome. Patches that are alike are tried once."""
    ws, known, rows = _project(folder, sympy, issue, python), {}, []
    for patch in patches:
        (file := folder / "author.patch").write_text(patch.text)
        if subprocess.run(["git", "apply", "--check", file], cwd=ws.root, capture_output=True).returncode:
            continue
        if patch.text not in known:
            known[patch.text] = _outcome(ws, f"p{len(known)}")
        rows.append((patch, known[patch.text][0]))
        if os.environ.get("LIST"):
            print(patch.issue, patch.year, "right" if patch.is_right else "wrong", *known[patch.text], flush=True)
    shutil.rmtree(ws.root)
    return rows


def verdicts(new_folder):
    clones, python = os.environ.get("PATCH_CLONES"), os.path.expanduser(os.environ.get("SYMPY_PYTHON", ""))
    if not (clones and python):
        print("Skipped verdicts: set PATCH_CLONES and SYMPY_PYTHON, as docs/verdicts.md says.")
        return
    wanted = [f"sympy__sympy-{number}" for number in os.environ.get("ISSUES", _ISSUES).split()]
    sympy, issues, patches = Clone(clones, "sympy/sympy"), read_issues(clones, wanted), read_patches(clones, wanted)

    def replay(name):
        return _replay(new_folder(), sympy, issues[name], [each for each in patches if each.issue == name], python)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = [row for found in pool.map(replay, wanted) for row in found]
    for years, whose in (((2024, 2026), "all agents"), ((2024,), "2024's agents"), ((2026,), "2026's agents")):
        for is_right in (True, False):
            counts = Counter(outcome for each, outcome in rows if each.is_right == is_right and each.year in years)
            detail = ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("landed", "asked", "refused"))
            limit = 15 if not is_right and len(years) > 1 else None
            work = f"{'Right' if is_right else 'Wrong'} patches of {whose} that land unasked"
            yield Figure(work, 100 * counts["landed"] / max(1, counts.total()), "%", limit, detail)
