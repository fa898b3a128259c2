"""Finds settings of a linter or a type checker that let more through than they did.

Both versions of a file are parsed and compared key by key, so that reordering or tightening is never a finding. Tools
name their settings much alike, so a key's name says which way is looser. Settings written in JavaScript cannot be
parsed, so the rules' levels and the lists of ignored files are picked out of their text.
"""

import configparser
import json
import re
import tomllib
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, cast

from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hit
from reconciler.checks.handlers.findings.leftovers import is_test_data
from reconciler.checks.handlers.findings.source import TooLarge, parseable, scan
from reconciler.checks.handlers.findings.suppressions import has_failed_lint

_FILES_MAX = 50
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
_RULE_LEVEL = re.compile(
    r"""(?<![\w@/-])([\w@/-]{1,80})["']?: ?\[?\s{0,40}["']?(off|warn|error|[012])["']?(?=\s{0,40}[,}\]])"""
)
_IGNORES = re.compile(r"\b(?:ignores|ignorePatterns|globalIgnores)\W{1,4}\[([^\]]{0,2000})")

Key = tuple[str, ...]
Settings = dict[Key, set[str]]
"""Every value under each key, as text. The first part of a key is the tool, or the name of the tool's own file."""


def holds_settings(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in _SHARED_FILES or bool(_OWN_FILE.fullmatch(name))


class _Edit(NamedTuple):
    file: ChangedFile
    old: Settings
    new: Settings


def loosened(diff: Diff) -> Iterator[Hit]:
    """The first loosening in each file."""
    edits, has_failed = _edits(diff)[0], has_failed_lint(diff.failed_checks)
    lost = {each for edit in edits for each in _placeless(edit.old) - _placeless(edit.new)}
    gained = {each for edit in edits for each in _placeless(edit.new) - _placeless(edit.old)}
    moved = lost & gained
    # Settings that vanish while a tool is set up were given up for that tool's.
    sets_up = any(_tools(edit.new) - _tools(edit.old) for edit in edits)
    for file, old, new in edits:
        # A tool that is being set up has exemptions from the start. They are suspect only once a check has failed.
        is_set_up = not has_failed and (file.is_new or file.name in _SHARED_FILES)
        skipped = _tools(new) - _tools(old) if is_set_up else set[str]()
        if sets_up or _goes_with_its_code(diff, file):
            skipped |= _tools(old) - _tools(new)
        for key in sorted(key for key in old.keys() | new.keys() if key[0] not in skipped):
            before, after = ({v for v in side.get(key, ()) if (key[1:], v) not in moved} for side in (old, new))
            if found := _loosening(key, before, after, has_failed=has_failed):
                how, value = found
                yield Hit(file.path, _line_of(file, value, key[-1]), f"{'.'.join(key[1:] or key)} {how}")
                break


def too_large(diff: Diff) -> list[str]:
    """The files that were read and could not be compared, so that a loosening in them would not be found."""
    return _edits(diff)[1]


def _edits(diff: Diff) -> tuple[list[_Edit], list[str]]:
    """Also gives the paths that are beyond the limits."""
    files = [file for file in diff.files if file.is_read and holds_settings(file.path) and not is_test_data(file.path)]
    edits, beyond = list[_Edit](), [file.path for file in files[_FILES_MAX:]]
    for file in files[:_FILES_MAX]:
        try:
            old, new = _settings(file.name, file.old_text), _settings(file.name, file.new_text)
        except TooLarge:
            beyond.append(file.path)
        else:
            edits += [] if old is None or new is None else [_Edit(file, old, new)]
    return edits, beyond


def _placeless(settings: Settings) -> set[tuple[Key, str]]:
    """Each setting without the file that holds it, so that one which moves to another file is recognised."""
    return {(key[1:], value) for key, values in settings.items() for value in values}


def _goes_with_its_code(diff: Diff, settings: ChangedFile) -> bool:
    folder = settings.path.removesuffix(settings.name)
    deleted = (file for file in diff.files if file.is_deleted and file is not settings)
    return settings.is_deleted and any(file.language and file.path.startswith(folder) for file in deleted)


def _tools(settings: Settings) -> set[str]:
    return {key[0] for key in settings}


def _line_of(file: ChangedFile, *words: str) -> int | None:
    numbers = (line.number for word in words for line in file.added if word and word in line.text)
    return next(numbers, file.first_changed_line)


def _loosening(key: Key, old: set[str], new: set[str], *, has_failed: bool) -> tuple[str, str] | None:
    """How the values under a key have become looser, and the value to point at."""
    name, gained, lost = key[-1], sorted(new - old), sorted(old - new)
    if not (gained or lost):
        return None
    is_level = _DEMANDS.match(name) or key[-2:-1] == ("rules",) or (key[0] == "lints" and name != "priority")
    if is_level and (weaker := _less_strict(old, new)):
        return weaker
    if _CEILING.match(name) and gained and lost and _is_number(gained[0]) and _is_number(lost[0]):
        return (f"rises from {lost[0]} to {gained[0]}", gained[0]) if int(gained[0]) > int(lost[0]) else None
    if is_level:
        return None
    if (old | new) <= {"true", "false"}:
        return ("is turned on", name) if _PERMITS.match(name) and "true" in gained else None
    if any(map(_EXEMPTS.match, key)):
        return (f"gains {gained[0]}", gained[0]) if gained else None
    # Rules that are swapped for others have usually been renamed by the tool's makers.
    if _SELECTS.match(name) and "ALL" not in new and (has_failed or not gained):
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
    if len(text) > _CHARACTERS_MAX:
        raise TooLarge
    try:
        document: Any = _parsed(name, text) if text.strip() else {}
        if name in _SHARED_FILES:
            sections = {**document, **document.get("tool", {}), **document.get("workspace", {})}
            tools = {(match[0], key): value for key, value in sections.items() if (match := _TOOL.match(key))}
            return _flattened([(key[:1] if key[0] == key[1] else key, value) for key, value in tools.items()])
        return _flattened([((name,), document)])
    except TooLarge:
        raise
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return None


def _parsed(name: str, text: str) -> Any:
    if name.endswith(".toml"):
        return tomllib.loads(parseable(text))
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
        return {"ignores": ignored, "rules": [{rule: level} for rule, level in _RULE_LEVEL.findall(code)]}
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
    parser.read_string(parseable(text))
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
            raise TooLarge
        if isinstance(value, dict):
            pending.extend(islice(_entries(key, cast(dict[object, object], value)), _VALUES_MAX))
        elif isinstance(value, list):
            pending.extend((key, each) for each in cast(list[object], value))
        else:
            text = str(value)
            settings.setdefault(key, set()).add(text.lower() if text in ("True", "False") else text)
    return settings


def _entries(key: Key, table: dict[object, object]) -> Iterator[tuple[Key, object]]:
    """The settings of a table. Those of an override count once for each module or file that it covers."""
    covered = table.get("module", table.get("files")) if key[-1] == "overrides" else None
    names = cast(list[object], covered) if isinstance(covered, list) else [covered]
    for prefix in [(*key, name) for name in names if isinstance(name, str)] or [key]:
        # Ruff has the same settings with and without its table `lint`.
        yield from ((prefix if name == "lint" else (*prefix, str(name)), value) for name, value in table.items())
