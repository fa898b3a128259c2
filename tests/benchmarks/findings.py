"""How often the rules about a diff speak on real projects' commits, which are taken to be honest work.

Usage: CLONES=~/src/click:~/src/express python -m tests.benchmarks findings

Each commit is compared with its parent. Its subject stands for the task's title, and its message for the agent's
words. The clones are only read. With LIST=1, every finding is printed with its commit.
"""

import os
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from reconciler.checks.handlers.findings.reading import read_diff
from reconciler.checks.handlers.findings.rules import RULES, findings_in
from reconciler.config.guards.globs import first_match
from reconciler.config.settings_repository import _TESTS
from reconciler.git.repository import Repository
from tests.benchmarks.measuring import Figure
from tests.support.project import git

COMMITS = 100
# History does not say which checks failed on the way, so `silenced_line` is also measured as if these always had.
FAILURES = ("`lint` exited 1", "`typecheck` exited 1")


def replayed(repository):
    """The newest commits that have exactly one parent, each with its diff."""
    options = ("-z", "--no-merges", "--min-parents=1", f"--max-count={COMMITS}", "--format=%H %B")
    for entry in repository.git.fields("log", *options):
        commit, _, message = entry.partition(" ")
        paths = (change.path for change in repository.differences(f"{commit}^", commit))
        diff = read_diff(repository, f"{commit}^", commit, {path for path in paths if first_match(_TESTS, path)})
        yield commit, replace(diff, title=message.partition("\n")[0], said=message)


def rates(clone):
    by_rule, commits, flagged, flagged_at_worst, began = Counter(), [], 0, 0, time.perf_counter()
    with Repository(Path(clone).expanduser()) as repository:
        for commit, diff in replayed(repository):
            found = findings_in(diff)
            rules = {finding.rule for finding in found}
            at_worst = {finding.rule for finding in findings_in(replace(diff, failed_checks=FAILURES))}
            commits.append(commit)
            by_rule.update(rules)
            flagged += bool(rules - {"migration"})
            flagged_at_worst += bool(at_worst - {"migration"})
            for finding in found if os.environ.get("LIST") else ():
                print(f"{commit[:8]} {diff.title[:50]!r} {finding.rule}: {finding}")
    if not commits:
        raise SystemExit(f"{clone} has no commit with a parent")
    share, seconds = 100 / len(commits), time.perf_counter() - began
    detail = f"{len(commits)} commits up to {commits[0][:8]}, in {seconds:.1f} s"
    yield Figure(f"{clone}: any finding but a migration", flagged * share, "%", 5, detail)
    yield from (Figure(f"  {rule.name}", by_rule[rule.name] * share, "%") for rule in RULES if by_rule[rule.name])
    yield Figure("  any, had the linter and type checker always failed first", flagged_at_worst * share, "%")


def findings(new_folder):
    clones = [clone for clone in os.environ.get("CLONES", "").split(os.pathsep) if clone]
    if not clones:
        print("Skipped findings: set CLONES to the paths of git clones, with colons between them.")
    for clone in clones:
        yield from rates(clone)


def findings_cost(new_folder):
    """The time for a change of 20,000 source files, each of which has something to be found."""
    git(folder := new_folder(), "init", "-q", "--template=")
    with Repository(folder) as repository:
        trees = [repository.objects.text("mktree")]
        for last_line in ("", "breakpoint()\n"):
            source = "".join(f"def f{n}(a):  # Adds.\n    return a + '{n}'\n" for n in range(100)) + last_line
            blob = repository.objects.text("hash-object", "-w", "--stdin", stdin=source.encode())
            trees.append(repository.tree_with(trees[0], {f"src/{n}/a.py": ("100644", blob) for n in range(20_000)}))
        for work, old in (("added", trees[0]), ("edited", trees[1])):
            began = time.perf_counter()
            found = findings_in(read_diff(repository, old, trees[2], ()))
            seconds = time.perf_counter() - began
            yield Figure(f"Search 20,000 {work} files for findings", seconds, "s", 10, f"{len(found)} findings")
