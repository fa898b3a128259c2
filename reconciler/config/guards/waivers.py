"""What the guards object to, and how a person overrules them.

A waiver is a name and a reason. A rule's bare name covers only the text that its author handed in. Text that turns up
later, such as an agent's report, needs `rule@digest`, which covers that very text and no other.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from reconciler.config.guards.injection import find_injections
from reconciler.config.guards.injection_rules import RULES
from reconciler.config.guards.secrets import SECRET_RULES, find_secrets, redact
from reconciler.config.guards.text import one_line
from reconciler.errors import Refused

_DIGEST_LENGTH = 16
_REASON_MAX = 300


class Objection(NamedTuple):
    guard: str
    rule: str
    line: int
    blocks: bool
    complaint: str


def secret_objections(text: str) -> list[Objection]:
    return [Objection("secret", s.rule, s.line, True, f"holds a secret ({s.kind})") for s in find_secrets(text)]


def injection_objections(text: str) -> list[Objection]:
    return [
        Objection(
            "injection", found.rule, found.line, found.blocks, f"reads like an injection ({found.rule}, {found.level})"
        )
        for found in find_injections(text)
    ]


def blocking_objections(text: str) -> dict[str, Objection]:
    """The objections to text that joins a prompt late: the first of each rule, by the name of its waiver."""
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]
    blocking: dict[str, Objection] = {}
    for found in secret_objections(text) + injection_objections(text):
        if found.blocks:
            blocking.setdefault(f"{found.rule}@{digest}", found)
    return blocking


def screen(text: str, origin: str, task_id: str, waivers: Mapping[str, str]) -> None:
    """Check text that joins a prompt after validation. Raises Refused for a finding that blocks and has no waiver."""
    if blocking := {name: found for name, found in blocking_objections(text).items() if name not in waivers}:
        first = next(iter(blocking.values()))
        options = " ".join(f"--waive {name}=REASON" for name in blocking)
        raise Refused(
            f"{origin} {first.complaint} on line {first.line}. If it is harmless: reconcile retry {task_id} {options}"
        )


def checked_waivers(waivers: Mapping[str, str]) -> dict[str, str]:
    """Raises ValueError for a name that no guard has, or a missing reason."""
    rules = [*RULES, *SECRET_RULES]
    for name, reason in waivers.items():
        if re.sub(f"@[0-9a-f]{{{_DIGEST_LENGTH}}}$", "", name) not in rules:
            raise ValueError(f"'{name}' is not a guard's rule; the rules are {', '.join(rules)}")
        if not reason.strip():
            raise ValueError(f"the waiver of {name} needs a reason")
    return {name: one_line(redact(reason), _REASON_MAX) for name, reason in waivers.items()}


def parse_waivers(options: Iterable[str]) -> dict[str, str]:
    """The values of `--waive`."""
    try:
        return checked_waivers({name: reason for name, _, reason in (option.partition("=") for option in options)})
    except ValueError as problem:
        raise Refused(f"--waive takes RULE=REASON: {redact(str(problem))}") from None
