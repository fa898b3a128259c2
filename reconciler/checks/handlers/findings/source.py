"""Tells the code of a source file from its comments and strings, line by line.

This is one linear scan and no parser, so it also copes with code that does not compile. Here-documents and nested
template strings can mislead it.
"""

import re
from functools import cache
from typing import NamedTuple

LINE_CHARACTERS_MAX = 400
_PARSED_LINE_CHARACTERS_MAX = 2000
_DOTS_MAX = 100

# A string or comment that is never closed still matches, so that no text is scanned twice.
_DOUBLE = r'"(?:[^"\\\n]|\\.)*+"?'
_SINGLE = r"'(?:[^'\\\n]|\\.)*+'?"
_TRIPLE = r'"""(?:[^"\\]|\\.|"(?!""))*+(?:""")?' + r"|'''(?:[^'\\]|\\.|'(?!''))*+(?:''')?"
_CHARACTER = r"'(?:[^'\\\n]|\\.[^'\n]{0,8})'"
_TEMPLATE = r"`(?:[^`\\]|\\.)*+`?"
_REGEX = r"(?:(?<=[=(,:!&|?])|(?<=[=(,:!&|?n] ))/(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.){0,60}+\]){1,200}+/"
_SLASHES = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_HASH = r"(?<!\S)#[^\n]*"

_SYNTAX = {
    # A language: its files' endings, its comments and its strings.
    "python": ("py pyi", r"#[^\n]*", (_TRIPLE, _DOUBLE, _SINGLE)),
    "javascript": ("js jsx mjs cjs ts tsx mts cts vue svelte", _SLASHES, (_DOUBLE, _SINGLE, _TEMPLATE, _REGEX)),
    "go": ("go", _SLASHES, (_DOUBLE, _CHARACTER, r"`[^`]*+`?")),
    "rust": ("rs", _SLASHES, (r'\br#"(?:.*?"#|.*)', r'"(?:[^"\\]|\\.)*+"?', _CHARACTER)),
    "c": ("c h cc cpp hpp cs java kt kts scala swift", _SLASHES, (_TRIPLE, _DOUBLE, _CHARACTER)),
    "php": ("php dart", _SLASHES, (_DOUBLE, _SINGLE)),
    "ruby": ("rb rake ex exs", _HASH, (_DOUBLE, _SINGLE)),
    "shell": ("sh bash", _HASH, (_DOUBLE, _SINGLE)),
}
_LANGUAGES = {ending: language for language, (endings, _, _) in _SYNTAX.items() for ending in endings.split()}


class Line(NamedTuple):
    number: int
    text: str
    code: str
    """The line without its comments."""
    bare: str
    """The code with every string emptied."""
    comment: str


class Source(NamedTuple):
    """Four views of one file, each with an entry for every line."""

    text: list[str]
    code: list[str]
    bare: list[str]
    comment: list[str]

    def line(self, index: int) -> Line:
        """The line at an index from zero, stripped and cut to a length that any pattern can afford."""
        return Line(index + 1, *(view[index].strip()[:LINE_CHARACTERS_MAX] for view in self))


class TooLarge(ValueError):
    """A file may be sound, and would cost too much to parse or compare."""


def parseable(text: str) -> str:
    """The text, unless a line is such that the standard parsers of TOML and INI would take quadratic time or room."""
    if any(len(line) > _PARSED_LINE_CHARACTERS_MAX or line.count(".") > _DOTS_MAX for line in text.split("\n")):
        raise TooLarge
    return text


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(path.rpartition(".")[2]) if "." in path else None


@cache
def _scanner(language: str) -> re.Pattern[str]:
    _, comment, strings = _SYNTAX[language]
    return re.compile(f"(?P<comment>{comment})|{'|'.join(strings)}", re.DOTALL)


def scan(text: str, language: str | None) -> Source:
    """Splits a file into its views. A docstring counts as a comment, and text in no known language is all code."""
    code: list[str] = []
    bare: list[str] = []
    comments: list[str] = []
    position, depth = 0, 0
    for token in _scanner(language).finditer(text) if language else ():
        between, breaks = text[position : token.start()], "\n" * token[0].count("\n")
        depth += sum(map(between.count, "([{")) - sum(map(between.count, ")]}"))
        opens_line = ("\n" in between or not position) and between.rpartition("\n")[2].strip() in ("", "r")
        is_docstring = language == "python" and opens_line and depth <= 0 and token[0].startswith(('"""', "'''"))
        is_comment = is_docstring or token["comment"] is not None
        code += between, breaks if is_comment else token[0]
        bare += between, breaks if is_comment else f'""{breaks}'
        comments += "\n" * between.count("\n"), token[0] if is_comment else breaks
        position = token.end()
    rest = text[position:]
    views = (text, "".join(code) + rest, "".join(bare) + rest, "".join(comments) + "\n" * rest.count("\n"))
    return Source(*(view.split("\n") for view in views))
