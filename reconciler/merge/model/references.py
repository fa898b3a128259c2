"""Keeps an agent's words from acting on a forge.

A forge reads "Fixes #12" as an order to close that issue, in a description, a title or a commit's message, and calls
whoever is named after an `@`. A code block is no lasting protection, since a squash can copy it into a commit.
"""

import re
from collections.abc import Collection

_REFERENCE = r"(?:(?<![\w.-])[\w.-]++/[\w.-]++)?[#!]\d+|GH-\d+|https?://[^\s/]++(?:/[^\s/]++){2,8}?/\d+"
_CLOSING = re.compile(rf"(?i)\b((?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?):?\s*+)({_REFERENCE})")
_CODE_OR_MENTION = re.compile(r"(?<![`\\])`[^`\n]++`(?!`)|(?<![\w/])(@)(?=\w)")


def references_in(text: str) -> set[str]:
    return {found.casefold() for found in re.findall(_REFERENCE, text)}


def closing_only(text: str, named: Collection[str]) -> str:
    """The text with "Fixes (#12)" for "Fixes #12", unless the issue is among those named. That still links to it."""
    return _CLOSING.sub(lambda found: found[0] if found[2].casefold() in named else f"{found[1]}({found[2]})", text)


def mentioning_nobody(text: str) -> str:
    """The text with a full-width sign for the `@` of each mention."""
    return _CODE_OR_MENTION.sub(lambda found: "\uff20" if found[1] else found[0], text)
