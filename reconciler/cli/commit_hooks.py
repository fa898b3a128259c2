"""Finds what husky and pre-commit check when a person commits. A landing runs no git hook, so only `verify` can.

A check runs in a clean checkout, where nothing is staged. What looks only at staged files would pass there whatever the
change holds, so it is never put into `verify`, and the operator is told that it will not run.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import yaml

from reconciler.cli.project_kinds import Command, Project
from reconciler.config.guards.scripts import Reach
from reconciler.config.guards.text import one_line
from reconciler.sandbox.cli_settings import section

_PRE_COMMIT_FILE = ".pre-commit-config.yaml"
_PRE_COMMIT = ["pre-commit", "run", "--all-files"]
_NEEDS_NO_DOWNLOAD = ("system", "script", "unsupported", "unsupported_script", "pygrep", "fail")
_NEEDS_A_COMMIT = re.compile(
    r"(lint|nano)-staged|pretty-quick|--(cached|staged|changed|onlyChanged)\b"
    r"|\bgit (add|stash|diff|branch|symbolic-ref|rev-parse --abbrev-ref)\b|/dev/tty"
)
"""It looks at the index or the branch, or talks to the person who commits."""
_NOT_A_CHECK = re.compile(r"\s*(#.*|\. .*husky\.sh\"?|set -\w+|)\s*")
_NEEDS_THE_OTHER_LINES = re.compile(r"[$`<\\{(]|^\s*(if|for|while|case|cd|export|exit|source|\.|\w+=\S*)(\s|$)", re.M)
_FINDS_ITS_OWN_PROGRAMS = ("npm", "npx", "pnpm", "yarn", "make")
_HOOKS_NAMED = 5


class Hook(NamedTuple):
    """Something that a git hook checks, and that `verify` does not."""

    name: str
    command: Command | None = None
    """Does the same in a clean checkout, if anything can."""
    obstacle: str = ""
    """Why `init` does not put it into `verify`, if it does not."""
    needs: str = ""
    """What the operator must do before the command can pass."""

    @property
    def warning(self) -> str:
        why = f", and {self.obstacle}" if self.obstacle else ""
        return f"{self.name} will not run on agents' changes: a landing runs no git hook{why}"


def hooks_outside(folder: Path, verify: Sequence[Sequence[str]]) -> list[Hook]:
    """The hooks of the repository around this folder that these commands do not run."""
    if not os.path.isdir(folder):
        return []
    top = Project(Project(folder).top)
    reach = Reach(verify, top.text)
    return [*_husky(top, reach), *_pre_commit(top, reach)]


def _husky(top: Project, verify: Reach) -> Iterator[Hook]:
    # Up to version 4, husky had its hooks in package.json.
    older = section(top.parsed("package.json", json.loads), "husky", "hooks")
    for event in ("pre-commit", "pre-push"):
        file = f".husky/{event}"
        is_a_file = top.holder_of(file) is not None
        script = top.text(file) if is_a_file else str(older.get(event, ""))
        lines = [line.strip() for line in script.splitlines() if not _NOT_A_CHECK.fullmatch(line)]
        if not lines or file in verify.executed:
            continue
        name = f"husky's {event} hook"
        if is_a_file and _NEEDS_THE_OTHER_LINES.search("\n".join(lines)):
            found = [_husky_hook(top, name, script, f"sh -e {file}")]
        else:
            unrun = (line for line in lines if not _is_run(line, verify))
            found = [_husky_hook(top, f"`{one_line(line)}` of {name}", line, line) for line in unrun]
        for hook in found:
            # Such a hook is often slow, or reads what is being pushed.
            is_left = event == "pre-push" and not hook.obstacle
            yield hook._replace(obstacle="this one is for pushes") if is_left else hook


def _husky_hook(top: Project, name: str, script: str, line: str) -> Hook:
    reached = Reach([["sh", "-c", script]], top.text).commands
    if any(_NEEDS_A_COMMIT.search(" ".join(words)) for words in reached):
        return Hook(name, obstacle="it needs staged files or a person's branch, which a check does not have")
    if line.split()[0] in _FINDS_ITS_OWN_PROGRAMS and re.fullmatch(r"[\w .:=/@-]+", line):
        return Hook(name, line.split())
    return Hook(name, ["sh", "-c", f'PATH="$PWD/node_modules/.bin:$PATH"; {line}'])  # husky does the same.


def _is_run(line: str, verify: Reach) -> bool:
    """Whether each command of this line is one of `verify`, which may give it more options."""

    def plain(words: Sequence[str]) -> str:
        return re.sub(r"^(env )?(\w+=\S* )*|(?<=npm )run |(?<=yarn )run |npx ", "", shlex.join(words)) + " "

    wanted = Reach([["sh", "-c", line]], lambda _: None).commands[1:]
    return all(any(plain(words).startswith(plain(each)) for words in verify.commands) for each in wanted)


def _pre_commit(top: Project, verify: Reach) -> Iterator[Hook]:
    is_run = any({"pre-commit", "pre_commit", "prek"} & {*map(os.path.basename, words)} for words in verify.commands)
    if is_run or not top.holder_of(_PRE_COMMIT_FILE):
        return
    sources = _tables(section(top.parsed(_PRE_COMMIT_FILE, _from_yaml)).get("repos"))
    hooks = [(source.get("repo"), hook) for source in sources for hook in _tables(source.get("hooks"))]
    ids = list(dict.fromkeys(one_line(str(hook.get("id"))) for _, hook in hooks))
    more = f" and {len(ids) - _HOOKS_NAMED} more" if len(ids) > _HOOKS_NAMED else ""
    name = f"pre-commit ({', '.join(ids[:_HOOKS_NAMED])}{more})" if ids else "pre-commit"
    if not hooks:
        yield Hook(name, obstacle=f"{_PRE_COMMIT_FILE} names none that can be read")
    elif not all(repo == "local" and hook.get("language") in _NEEDS_NO_DOWNLOAD for repo, hook in hooks):
        obstacle = "it would download its tools for each check, from hosts that a team must list"
        needs = f"Install pre-commit, and list the hosts of the repos in {_PRE_COMMIT_FILE} under each team's `hosts`"
        yield Hook(name, _PRE_COMMIT, obstacle, needs)
    elif not shutil.which("pre-commit"):
        yield Hook(name, _PRE_COMMIT, "pre-commit is not on PATH", "Install pre-commit")
    else:
        yield Hook(name, _PRE_COMMIT)


def _from_yaml(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return None


def _tables(listed: Any) -> list[dict[str, Any]]:
    return [section(each) for each in cast(list[Any], listed)] if isinstance(listed, list) else []
