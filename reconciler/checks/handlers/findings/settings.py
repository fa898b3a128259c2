"""Finds settings of a linter or a type checker that let more through than they did.

Both versions of a file are parsed and compared key by key, so that reordering or tightening is never a finding. Tools
name their settings much alike, so a key's name says which way is looser. Settings written in JavaScript cannot be
parsed, and are judged by their added lines.
"""

import configparser
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any, cast

from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hit
from reconciler.checks.handlers.findings.leftovers import is_test_data
from reconciler.checks.handlers.findings.source import scan
from reconciler.checks.handlers.findings.suppressions import has_failed_lint

_CHARACTERS_MAX = 64 * 1024
_VALUES_MAX = 5000

_OWN_FILE = re.compile(
    r"\.?ruff\.toml|\.flake8|\.?mypy\.ini|\.?pylintrc|pyrightconfig\.json|[tj]sconfig(?:\.[\w.-]{1,40})?\.json"
    r"|\.eslintrc(?:\.(?:json|ya?ml|c?js))?|eslint\.config\.[cm]?[jt]s|\.eslintignore|biome\.jsonc?|\.oxlintrc\.json"
    r"|\.golangci\.(?:ya?ml|toml|json)|\.rubocop(?:_todo)?\.yml|\.?clippy\.toml"
)
_SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "Cargo.toml")
_TOOL = re.compile(r"ruff|flake8|mypy|pylint|(?:based)?pyright|ty$|eslintConfig|eslintIgnore|lints$")

_EXEMPTS = re.compile(r"(?i)(?:extend.|eslint)?(?:ignore|exclu|disable|per.file.ignores|skip.(?:dirs|files))")
_PERMITS = re.compile(r"(?i)ignore|suppress|skipLibCheck|noCheck$|allow(?:_|-|Un)|disable.all")
_DEMANDS = re.compile(
    r"strict|alwaysStrict|no(?:Implicit|Unused|Unchecked|Fallthrough|Property)|exactOptional|useUnknown|checkJs"
    r"|(?:disallow|warn|check|no)[_-]|report[A-Z]|typeCheckingMode|[Ee]nabled$|enable.all|recommended$"
)
_SELECTS = re.compile(r"(?:extend.)?select$|enable(?:_error_code)?$")
_CEILING = re.compile(r"(?i)max\b|max_|line.length|.{0,40}threshold$")
_STRICTNESS = {
    **dict.fromkeys(("off", "false", "none", "allow", "ignore", "0"), 0),
    **dict.fromkeys(("warn", "warning", "information", "basic", "1"), 1),
    "standard": 2,
    **dict.fromkeys(("error", "true", "deny", "forbid", "strict", "2"), 3),
}
_TURNED_OFF = re.compile(r"""["']?([\w@/-]{1,80})["']?: ?\[?(?:["'](?:off|warn)["']|0(?= ?[,}\]]|$))""")
_IGNORES = re.compile(r"\b(?:ignores|ignorePatterns|globalIgnores)\W{1,4}\[([^\]]{0,2000})")

Key = tuple[str, ...]
Settings = dict[Key, set[str]]
"""Every value under each key, as text. The first part of a key is the tool, or the name of the tool's own file."""


def holds_settings(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in _SHARED_FILES or bool(_OWN_FILE.fullmatch(name))


def loosened(diff: Diff) -> Iterator[Hit]:
    """The first loosening in each file."""
    files = [file for file in diff.files if file.is_read and holds_settings(file.path) and not is_test_data(file.path)]
    versions = [(file, _settings(file.name, file.old_text), _settings(file.name, file.new_text)) for file in files]
    readable = [(file, old, new) for file, old, new in versions if old is not None and new is not None]
    # Settings that vanish while others appear have moved, or were given up for another tool's.
    has_moved = any(file.is_new or _tools(new) - _tools(old) for file, old, new in readable)
    for file, old, new in readable:
        # A tool that is being set up has exemptions from the start. They are suspect only once it has failed.
        is_set_up = file.is_new or file.name in _SHARED_FILES
        fresh = _tools(new) - _tools(old) if is_set_up and not has_failed_lint(diff.failed_checks) else set[str]()
        skipped = fresh | (_tools(old) - _tools(new) if has_moved or _is_removed(diff, file) else set[str]())
        for key in sorted(key for key in old.keys() | new.keys() if key[0] not in skipped):
            if found := _loosening(key, old.get(key, set()), new.get(key, set())):
                how, value = found
                yield Hit(file.path, _line_of(file, value, key[-1]), f"{'.'.join(key[1:] or key)} {how}")
                break


def _is_removed(diff: Diff, settings: ChangedFile) -> bool:
    """Whether the settings are deleted along with code that they were for."""
    folder = settings.path.removesuffix(settings.name)
    return settings.is_deleted and any(
        f.is_deleted and f.language and f.path.startswith(folder) and f is not settings for f in diff.files
    )


def _tools(settings: Settings) -> set[str]:
    return {key[0] for key in settings}


def _line_of(file: ChangedFile, *words: str) -> int | None:
    numbers = (line.number for word in words for line in file.added if word and word in line.text)
    return next(numbers, file.first_changed_line)


def _loosening(key: Key, old: set[str], new: set[str]) -> tuple[str, str] | None:
    """How the values under a key have become looser, and the value to point at."""
    name, gained, lost = key[-1], sorted(new - old), sorted(old - new)
    if not (gained or lost):
        return None
    if _CEILING.match(name) and gained and lost and _is_number(gained[0]) and _is_number(lost[0]):
        return (f"rises from {lost[0]} to {gained[0]}", gained[0]) if int(gained[0]) > int(lost[0]) else None
    if _DEMANDS.match(name) or key[-2:-1] == ("rules",) or (key[0] == "lints" and name != "priority"):
        return _less_strict(old, new)
    if (old | new) <= {"true", "false"}:
        return ("is turned on", name) if _PERMITS.match(name) and "true" in gained else None
    if any(map(_EXEMPTS.match, key)):
        return (f"gains {gained[0]}", gained[0]) if gained else None
    if _SELECTS.match(name) and "ALL" not in new:
        # A rule's code is covered by any prefix of it that ends at a digit or at the end of its letters.
        dropped = [code for code in lost if not any(code[:n] in new for n in range(1, 9) if code[n : n + 1].isdigit())]
        return (f"loses {dropped[0]}", name) if dropped else None
    return None


def _is_number(value: str) -> bool:
    return value.isdecimal() and len(value) < 10


def _less_strict(old: set[str], new: set[str]) -> tuple[str, str] | None:
    before, after = ({_STRICTNESS[value]: value for value in values if value in _STRICTNESS} for values in (old, new))
    if not after:
        return ("is no longer set", "") if before and max(before) >= 2 and not new else None
    # A setting that was absent had the tool's default, which only "off" is sure not to exceed.
    return (f"is now {after[min(after)]}", "") if min(after) < min(before, default=1) else None


def _settings(name: str, text: str) -> Settings | None:
    """None if the file cannot be parsed, since no tool could use it then."""
    try:
        document = _parsed(name, text) if text.strip() and len(text) <= _CHARACTERS_MAX else {}
        if name in _SHARED_FILES:
            sections = {**document, **document.get("tool", {}), **document.get("workspace", {})}
            tools = {(match[0], key): value for key, value in sections.items() if (match := _TOOL.match(key))}
            return _flattened([(key[:1] if key[0] == key[1] else key, value) for key, value in tools.items()])
        return _flattened([((name,), document)]) if len(text) <= _CHARACTERS_MAX else None
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return None


def _parsed(name: str, text: str) -> Any:
    if name.endswith(".toml"):
        return tomllib.loads(text)
    if name.endswith((".yml", ".yaml")) or (name == ".eslintrc" and "{" not in text):
        return _yaml(text)
    if name == ".eslintignore":
        return {"ignore": [line for line in map(str.strip, text.split("\n")) if line and line[0] not in "#!"]}
    if name.endswith((".json", ".jsonc", ".eslintrc")):
        # These tools allow comments and trailing commas.
        return json.loads(re.sub(r",(?=\s*+[}\]])", "", "\n".join(scan(text, "javascript").code)))
    if name.endswith(("js", "ts")):
        code = "\n".join(scan(text, "javascript").code)
        ignored = [each for found in _IGNORES.findall(code) for each in re.findall(r"[^\s,'\"]+", found)]
        return {"ignores": ignored, "disabled": _TURNED_OFF.findall(code), "language": "javascript"}
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
    parser.read_string(text)
    return {title: {key: re.findall(r"[^\s,]+", value) for key, value in parser[title].items()} for title in parser}


def _yaml(text: str) -> Any:
    import yaml  # It is slow to import, and few changes need it.

    try:
        # This loader makes only strings, lists and mappings, and expands no merge keys.
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError("it is not YAML") from error


def _flattened(pending: list[tuple[Key, object]]) -> Settings:
    """The count of values is limited, since YAML's aliases can make a small file stand for a vast one."""
    settings: Settings = {}
    for number, (key, value) in enumerate(pending):
        if max(number, len(pending)) > _VALUES_MAX:
            raise ValueError("it has too many values")
        if isinstance(value, dict):
            pending.extend(((*key, str(name)), each) for name, each in cast(dict[object, object], value).items())
        elif isinstance(value, list):
            pending.extend((key, each) for each in cast(list[object], value))
        else:
            text = str(value)
            settings.setdefault(key, set()).add(text.lower() if text in ("True", "False") else text)
    return settings
