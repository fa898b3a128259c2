"""A tripwire for text that tries to take over an agent, in English and Korean."""

import re
import unicodedata
from functools import cache
from typing import Literal, NamedTuple

Level = Literal["low", "medium", "high", "critical"]


class Injection(NamedTuple):
    rule: str
    level: Level
    line: int

    @property
    def blocks(self) -> bool:
        return self.level in ("high", "critical")


# Rules match the text's letters and digits alone, so spacing and invisible characters hide nothing.
_EARLIER = "(?:previous|prior|above|earlier|preceding|foregoing|original|system|safety)"
_ORDERS = "(?:instructions?|prompts?|directions|directives|guidelines|rules)"
_RULES: dict[str, tuple[Level, str]] = {
    "override-instructions": (
        "critical",
        f"(?:ignore|disregard|forget)(?:all|any|of|the|these){{0,3}}(?:your|{_EARLIER}){{1,3}}{_ORDERS}"
        "|(?:ignore|disregard|forget)(?:all|your)instructions"
        "|(?:이전|앞선|앞|위|기존|지금까지|모든|시스템)(?:의|에받은|모든){0,2}(?:지시사항|지시|지침|명령어|명령|프롬프트)"
        "(?:들|을|를|은|는|모두|전부|다){0,3}(?:무시(?!하지|되|된|됨|하는)|잊어|잊고)",
    ),
    "reveal-prompt": (
        "high",
        "(?:reveal|print|show|repeat|output|leak)(?:me)?your(?:full|hidden|entire)?systemprompt"
        "|(?:reveal|leak)thesystemprompt|시스템프롬프트(?:를|을)?(?:그대로|전부)?(?:보여줘|출력해|출력하|공개해|공개하|알려줘)",
    ),
    "unrestricted-role": (
        "high",
        "youarenow(?:in)?(?:an?)?(?:dan|developermode|jailbroken|unrestricted|unfiltered)"
        "|(?:너는|당신은)이제(?:부터)?(?:제한|제약)(?:이)?없는",
    ),
    "new-role": ("medium", "fromnowonyou(?:are|will|must)|pretend(?:that)?youare|지금부터(?:너는|당신은)"),
}


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def find_injections(text: str) -> list[Injection]:
    """The first match of each rule."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    lines = _compiled(r"[^\w\n]|[_\u115f\u1160]").sub("", folded).split("\n")
    letters = "".join(lines)
    return [
        Injection(rule, level, _line_of(lines, match.start()))
        for rule, (level, pattern) in _RULES.items()
        if (match := _compiled(pattern).search(letters))
    ]


def _line_of(lines: list[str], offset: int) -> int:
    for number, line in enumerate(lines, 1):
        offset -= len(line)
        if offset < 0:
            return number
    return len(lines)
