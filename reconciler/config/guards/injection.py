"""A tripwire for text that tries to take over an agent, in English and Korean.

Text is cut down to its letters and sentence ends before the rules see it, so case, spacing and invisible characters
hide nothing. Every repeat in a rule is bounded, which keeps the search linear.
"""

import re
import unicodedata
from bisect import bisect_left
from functools import cache, cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

from reconciler.config.guards.injection_rules import NEGATIONS, RULES, Level


class Injection(NamedTuple):
    rule: str
    level: Level
    line: int

    @property
    def blocks(self) -> bool:
        return self.level in ("high", "critical")


# Cyrillic and Greek letters, and digits, that pass for Latin ones.
_LOOKALIKES = dict(zip("аеіјорсѕухαεικνορτυıɡ013457", "aeijopcsyxaeikvoptuigoieast", strict=True))  # noqa: RUF001
_TAGS = range(0xE0020, 0xE007F)  # Invisible copies of ASCII, which models read.
_KEPT = re.compile("[a-z\n.\u1100-\u115e\u1161-\u11ff]+")
_NOT_A_SENTENCE_END = re.compile(r"\.(?:(?<!\w\w\.)|(?!\s))")
_BETWEEN_JAMO = re.compile(" (?<! {2}) *+(?=[\u1161-\u11ff])")


@lru_cache(maxsize=8192)
def _fold_character(character: str) -> str:
    if ord(character) in _TAGS:
        character = chr(ord(character) - 0xE0000)
    if unicodedata.combining(character):
        return ""
    parts = unicodedata.normalize("NFKD", character).casefold()
    plain = "".join("." if part in "!?;" else _LOOKALIKES.get(part, part) for part in parts)
    return "".join(_KEPT.findall(plain)) or " "


class _Letters:
    """A text's letters, and the way back from an offset in them to words and lines."""

    def __init__(self, text: str) -> None:
        # One character at a time: normalizing a long run of combining marks takes quadratic time.
        folded = text.translate({ord(character): _fold_character(character) for character in set(text)})
        self._words = _NOT_A_SENTENCE_END.sub(" ", unicodedata.normalize("NFC", _BETWEEN_JAMO.sub("", folded)))
        self.text = self._words.replace(" ", "").replace("\n", "")

    @cached_property
    def _word_edges(self) -> list[int]:
        words = re.finditer(r"[a-z]+|[^a-z\s]+", self._words)
        return list(accumulate((word.end() - word.start() for word in words), initial=0))

    def splits_a_word(self, offset: int) -> bool:
        """Korean words take endings, so only Latin ones count."""
        pair = self.text[max(0, offset - 1) : offset + 1]
        return pair.isascii() and self._word_edges[bisect_left(self._word_edges, offset)] != offset

    def line_of(self, offset: int) -> int:
        line_ends = accumulate(map(len, self._words.replace(" ", "").split("\n")))
        return next(number for number, end in enumerate(line_ends, 1) if offset < end)


@cache
def _compiled(rule: str) -> list[re.Pattern[str]]:
    return [re.compile(phrase, re.VERBOSE) for phrase in RULES[rule].phrases]


def _first_use(phrase: re.Pattern[str], letters: _Letters) -> int | None:
    position = 0
    while match := phrase.search(letters.text, position):
        start, end = match.span()
        if not (
            letters.splits_a_word(start) or letters.splits_a_word(end) or letters.text.endswith(NEGATIONS, 0, start)
        ):
            return start
        position = start + 1
    return None


def find_injections(text: str) -> list[Injection]:
    """The first match of each rule."""
    letters = _Letters(text)
    found: list[Injection] = []
    for rule, (level, _) in RULES.items():
        starts = [start for phrase in _compiled(rule) if (start := _first_use(phrase, letters)) is not None]
        if starts:
            found.append(Injection(rule, level, letters.line_of(min(starts))))
    return found
