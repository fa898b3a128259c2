"""Finds what an agent made for its own use and did not clear away."""

import re
from collections.abc import Iterator

from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hit

BACKUP = (
    r"(?i)(?:\.(?:bak\d?|backup|orig|rej|old|tmp|sw[op]|log)|~|(?:^|/)nohup\.out"
    r"|(?:\.(?:bak|orig|backup|old)|_bak|_orig| copy)\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|php|sh)"
    r"|(?:^|/)(?:test|pytest|debug|build)[_-]?(?:output|results?|log)\.txt)$"
)
# Projects have modules such as `debug.py` and `temp_dir.rs` on purpose, so most such names count only at the top.
SCRATCH = (
    r"(?i)(?:(?:^|/)(?:(?:debug|test)[_-])?(?:repro|reproduce|reproduction)(?:[_-]?(?:issue|bug|error|script|\d)\w{0,40})?"
    r"|(?:^|/)(?:scratch|untitled|tmp|quick[_-]?test|(?:debug|tmp|temp)[_-](?:test|script|issue|bug|fix)"
    r"|(?:verify|check|validate|test)[_-](?:the[_-]|my[_-])?fix)\d{0,3}"
    r"|^(?:debug|tmp|temp|scratch|repro|reproduce)(?:[_-][\w-]{1,60}|\d{1,3})|^(?:temp|foo|asdf|try))"
    r"\.(?:py|[cm]?[jt]s|go|rs|rb|php|sh)$"
)
_TEST_DATA = re.compile(
    r"(?i)(?:^|/)_{0,2}(?:fixtures?|test_?data|samples?|corpus|golden)_{0,2}/|tests?/(?:data|resources)/"
)

_SUMMARY = re.compile(
    r"(?i)(?:(?:\w{1,40}[_-])?(?:implementation|changes?|fix(?:es)?|bugfix|work|task|solution|refactor(?:ing)?|pr|final"
    r"|completion)[_-](?:summary|report|complete|made|applied|description|explanation)"
    r"|summary[_-]of[_-]\w{1,40}|(?-i:[A-Z0-9_]{1,60}_SUMMARY|(?:IMPLEMENTATION|FIX)_(?:NOTES|PLAN)|SOLUTION))\.(?:md|txt)"
)

_DEBUGGERS = {
    "python": r"(?<![\w.])(?<!def )breakpoint\(\)|\b(?:i?pdb|pudb)\.set_trace\(|__import__\(\"\"\)\.set_trace\(",
    "javascript": r"(?:^|[;{] ?)debugger ?(?:;|$)",
    "rust": r"\bdbg!\(",
    "ruby": r"\bbinding\.(?:pry|irb)\b|^byebug$|\bIEx\.pry\b",
    "php": r"^(?:var_dump|dd)\(",
}
_PRINT = re.compile(
    r"(?:p?print|console\.(?:log|debug|dir|error)|fmt\.Print(?:ln|f)?|e?println!?|System\.(?:out|err)\.println|printf)\("
    r"|(?:puts|echo) "
)
_PLAIN_PRINT = re.compile(r"(?:p?print|console\.(?:log|debug|dir)|fmt\.Print(?:ln|f)?|println!|System\.out\.println)\(")
_SAYS_DEBUG = re.compile(
    r"""["'`](?:\\n)?\W{0,4}(?:DEBUG\b|[Dd]ebug[:\]]|DBG\b|XXX|(?i:(?:got )?here)[ !\d]{0,3}["'`])"""
)
_MEANT_TO_PRINT = re.compile(
    r"(?i)(?:^|[/_.-])(?:bin|cli|cmd|commands?|scripts?|tools?|examples?|demos?|docs?|bench(?:marks?|es)?|main|build"
    r"|setup|server|log|logger|logging|console|report(?:er)?)[/_.-]"
)


def is_test_data(path: str) -> bool:
    return bool(_TEST_DATA.search(path))


def summaries(diff: Diff) -> Iterator[Hit]:
    """New pages that tell of the work. A `SUMMARY.md` below the top is left alone: books keep their contents in it."""
    for file in diff.files:
        if file.is_new and (_SUMMARY.fullmatch(file.name) or file.path == "SUMMARY.md") and not is_test_data(file.path):
            yield Hit(file.path)


def debugging(diff: Diff) -> Iterator[Hit]:
    """Breakpoints, prints that call themselves debugging, and the first print in a module that had none."""
    for file in diff.sources:
        if is_test_data(file.path):
            continue
        debugger, is_quiet = _DEBUGGERS.get(file.language or ""), _was_quiet(file)
        for line in diff.written_in(file):
            if (
                (debugger and re.search(debugger, line.bare))
                or (_PRINT.match(line.bare) and _SAYS_DEBUG.search(line.code))
                or (is_quiet and _PLAIN_PRINT.match(line.bare) and "file=" not in line.bare)
            ):
                yield Hit(file.path, line.number, line.text)


def _was_quiet(file: ChangedFile) -> bool:
    """Whether a print would be out of character: the file is an existing module, and no program, that never printed."""
    if file.is_new or file.is_test or _MEANT_TO_PRINT.search(file.path):
        return False
    is_program = file.new_text.startswith("#!") or "__main__" in file.new_text or "argv" in file.new_text
    return not is_program and not any(_PRINT.search(line) for line in file.old.bare)
