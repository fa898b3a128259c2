"""Denies a tool call that would leave the task's scope. Whatever goes wrong in here denies it too.

For files this is an early warning that saves an attempt; the scope guard has the last word.
Run as a PermissionRequest hook, it grants the writes within the scope that Claude Code would ask a person about.
"""

import json
import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from reconciler.hooks.shell import Command, Word

_SHELL_TOOLS = ("Bash", "Monitor")
_FILE_TOOLS = {"Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path"}
_REMOVERS = ("rm", "unlink", "mv")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_DEVICES = re.compile(r"/dev/(?:null|stdout|stderr|fd/[0-9]+)")


class Denied(Exception):
    pass


def main(argv: list[str]) -> int:
    try:
        call = json.loads(sys.stdin.buffer.read().decode("utf-8-sig"))
        if call["tool_name"] in (*_SHELL_TOOLS, *_FILE_TOOLS, "PowerShell") and (rules := _rules(argv)) is not None:
            if call.get("hook_event_name") == "PermissionRequest":
                _grant(rules, call)
            else:
                check(rules, call)
    except Denied as denial:
        verdict = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": str(denial)}
        print(json.dumps({"hookSpecificOutput": verdict}))
    except Exception as error:
        print(f"Denied, since the call could not be checked: {type(error).__name__}: {error}", file=sys.stderr)
        return 2  # With any other code the tool would run.
    return 0


def _rules(argv: list[str]) -> "dict[str, Any] | None":
    """None for a task that has no scope."""
    if path := os.environ.get("RECONCILE_SCOPE"):
        with open(path, "rb") as file:
            return json.load(file)
    task = os.environ.get("RECONCILE_TASK")
    if not task:
        raise LookupError("RECONCILE_TASK is not set, so there is no scope to check against")
    from reconciler.hooks.outside_rules import rules_from_ledger

    return rules_from_ledger(argv[1] if argv[:1] == ["-C"] else ".", task)


def check(rules: "dict[str, Any]", call: "dict[str, Any]") -> None:
    """Raises Denied, with a reason that tells the agent what it may do instead."""
    tool, arguments, cwd = call["tool_name"], call["tool_input"], call.get("cwd") or rules["workdir"]
    if tool in _FILE_TOOLS:
        name: str = arguments[_FILE_TOOLS[tool]]
        _check_write(rules, os.path.join(cwd, os.path.expanduser(name)))
    elif tool in _SHELL_TOOLS:
        _check_line(rules, arguments["command"], cwd)
    elif rules["commands"] is not None:
        raise Denied(f"{tool} cannot be checked against this task's commands. Use Bash.")


def _grant(rules: "dict[str, Any]", call: "dict[str, Any]") -> None:
    """Only for the dotfiles that Claude Code guards by itself. What an operator's `ask` rule names stays refused."""
    from reconciler.hooks.shell import Opaque, commands_in

    tool, arguments, cwd = call["tool_name"], call["tool_input"], call.get("cwd") or rules["workdir"]
    try:
        check(rules, call)
        if tool in _FILE_TOOLS:
            names = [arguments[_FILE_TOOLS[tool]]]
        else:
            names = [name for each in commands_in(arguments["command"]) for name in each.writes + each.words[1:]]
    except (Denied, Opaque):
        return
    inside = (_within(rules["workdir"], os.path.realpath(os.path.join(cwd, name))) for name in names if name)
    dotted = [name for name in inside if name and name != "." and "/." in f"/{name}"]
    if any(_matches(rules["allowed"], name) for name in dotted) and not any(".git" in n.split("/") for n in dotted):
        verdict = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
        print(json.dumps({"hookSpecificOutput": verdict}))


def _check_line(rules: "dict[str, Any]", line: str, cwd: str) -> None:
    from reconciler.hooks.shell import Opaque, commands_in

    try:
        commands = commands_in(line)
    except Opaque as problem:
        if rules["commands"] is None:
            return
        raise Denied(f"This task's commands are limited, and this line cannot be checked: it has {problem}.") from None
    folders: dict[tuple[int, ...], str | None] = {(): cwd}
    for command in commands:
        words = command.words
        if rules["commands"] is not None and words and words[0] != "cd":
            _check_allowed(rules["commands"], words)
        enclosing = (command.subshell[:depth] for depth in range(len(command.subshell), -1, -1))
        folder = folders[next(subshell for subshell in enclosing if subshell in folders)]
        _check_files(rules, command, folder)
        if words[:1] == ["cd"] and len(words) == 2 and words[1] != "-":
            folders[command.subshell] = _resolved(folder, words[1])
        elif {"cd", "pushd", "popd"} & set(words[:2]):
            folders[command.subshell] = None


def _check_allowed(allowed: list[str], words: "list[Word]") -> None:
    import shlex

    for rule in allowed:
        try:
            wanted = shlex.split(rule)
        except ValueError:
            continue
        if not wanted:
            continue
        wanted = wanted[:-1] if wanted[-1] == "*" else wanted
        if len(words) >= len(wanted) and all(map(_fits, words, wanted)):
            return
    shown = " ".join("…" if word is None else word for word in words[:4])[:200]
    advice = f"Each command in a line must begin with one of: {', '.join(allowed)}" if allowed else "It may run none"
    raise Denied(f"`{shown}` is not among this task's commands. {advice}.")


def _fits(word: "Word", part: str) -> bool:
    from fnmatch import fnmatchcase

    # `X=test rm ...` runs rm, so it must not pass for `*test`.
    return word is not None and ("=" in part or not _ASSIGNMENT.match(word)) and fnmatchcase(word, part)


def _resolved(folder: str | None, name: "Word") -> str | None:
    return os.path.join(folder or "/", name) if name and (folder or os.path.isabs(name)) else None


def _check_files(rules: "dict[str, Any]", command: "Command", folder: str | None) -> None:
    program = command.words[0] if command.words else None
    operands = [word for word in command.words[1:] if word and not word.startswith("-")]
    for name in command.writes + (operands if program == "tee" else []):
        if path := _resolved(folder, name):
            _check_write(rules, path)
    # Only against what is forbidden: removing a stray file is how an agent gets back into its scope.
    for name in operands if program in _REMOVERS else ():
        if path := _resolved(folder, name):
            parent, last = os.path.split(path)
            _check_not_forbidden(rules, _within(rules["workdir"], os.path.join(os.path.realpath(parent), last)))


def _within(folder: str, real_path: str) -> str | None:
    relative = os.path.relpath(real_path, os.path.realpath(folder))
    return None if relative.partition("/")[0] == ".." else relative


def _matches(patterns: list[str], relative: str) -> bool:
    return any(re.fullmatch(pattern, relative) for pattern in patterns)


def _check_not_forbidden(rules: "dict[str, Any]", relative: str | None) -> None:
    if relative and _matches(rules["forbidden"], relative):
        raise Denied(f"{relative} is forbidden to this task. Leave it as it is.")


def _check_write(rules: "dict[str, Any]", path: str) -> None:
    if _DEVICES.fullmatch(path):
        return
    real_path = os.path.realpath(path)
    relative = _within(rules["workdir"], real_path)
    if relative is None:
        if not (any(_within(folder, real_path) for folder in rules["scratch"]) or _in_private_tmp(rules, real_path)):
            raise Denied(f"{path} is outside this task's clone. Scratch files may go in {rules['scratch'][0]}.")
        return
    _check_not_forbidden(rules, relative)
    if not _matches(rules["allowed"], relative):
        raise Denied(
            f"{relative} is outside this task's scope, which is: {', '.join(rules['paths']) or 'read-only'}. "
            f"Scratch files may go in {rules['scratch'][0]}."
        )


def _in_private_tmp(rules: "dict[str, Any]", real_path: str) -> bool:
    """The workspace may be below /tmp too, and is not private."""
    top = real_path.split("/")[1:3]
    return rules["sandboxed"] and top[0] == "tmp" and top != os.path.realpath(rules["workdir"]).split("/")[1:3]
