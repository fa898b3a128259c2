"""Finds the commands in a line of bash, and the files that it redirects to.

It knows a plain part of the language and raises Opaque for the rest, so nothing runs that it did not list.
`shlex` would not do: it cannot tell a quoted `;` or `$(` from a live one.
"""

import re

_DEPTH_MAX = 20
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_SEPARATOR = re.compile(r"&&|\|\||\|&|[;|\n]|&(?!>)")
_REDIRECTION = re.compile(r"[0-9]*(<<<|<<-|<<|<>|<&|>>|>\||>&|[<>])(?!\()|(&>>?)")
_DELIMITER = re.compile(r"""[ \t]*(?:'([\w.-]+)'|"([\w.-]+)"|([\w.-]+))(?=[ \t\n;&|<>)]|\Z)""", re.ASCII)
_VARIABLE = re.compile(r"\$(?:\{[A-Za-z_]\w*\}|\w+|[?$!#@*-])", re.ASCII)
_UNQUOTED = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_QUOTED = re.compile(r"""[^"\\$`]+""")
_EXPANDS = re.compile(r"[*?\[{~]")

Word = str | None
"""None where only the shell can know what it stands for."""


class Opaque(Exception):
    """The line uses something that could hide a command."""


class Command:
    def __init__(self, subshell: tuple[int, ...]) -> None:
        self.words: list[Word] = []
        self.writes: list[Word] = []
        self.subshell = subshell
        """Where each of the parentheses around it opens."""


def commands_in(line: str) -> list[Command]:
    """In the order in which they would run."""
    if "\0" in line:
        raise Opaque("a NUL character")
    parser = _Parser(line)
    parser.sequence(())
    return parser.commands


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self.commands: list[Command] = []

    def _take(self, pattern: "re.Pattern[str]") -> "re.Match[str] | None":
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found

    def _skip(self, *prefixes: str) -> bool:
        found = next((prefix for prefix in prefixes if self._text.startswith(prefix, self._at)), "")
        self._at += len(found)
        return bool(found)

    def sequence(self, subshell: tuple[int, ...]) -> None:
        """Up to the end of the text or, in a subshell, past its closing parenthesis."""
        command = Command(subshell)
        documents: list[tuple[str, bool, bool]] = []
        while True:
            self._take(_BLANKS)
            ended = self._at >= len(self._text)
            closed = self._skip(")")
            if (ended and subshell) or (closed and not subshell):
                raise Opaque("unbalanced parentheses")
            separator = None if ended or closed else self._take(_SEPARATOR)
            if ended or closed or separator:
                self.commands += [command] if command.words or command.writes else []
                command = Command(subshell)
                while documents and separator and separator[0] == "\n":
                    self._skip_document(*documents.pop(0))
                if not separator and documents:
                    raise Opaque("a here-document with no body")
                if not separator:
                    return
            elif redirection := self._take(_REDIRECTION):
                self._redirect(redirection[1] or redirection[2], command, documents)
            elif self._skip("("):
                if command.words:
                    raise Opaque("a function or an array")
                self._nested(subshell)
            else:
                start = self._at
                command.words.append(self._word(subshell))
                if documents and "\n" in self._text[start : self._at]:
                    raise Opaque("a line break between a here-document and its body")

    def _nested(self, subshell: tuple[int, ...]) -> None:
        if self._text.startswith(("(", "\\\n"), self._at):
            raise Opaque("arithmetic")
        if len(subshell) >= _DEPTH_MAX:
            raise Opaque("too many nested parentheses")
        self.sequence((*subshell, self._at))

    def _redirect(self, operator: str, command: Command, documents: list[tuple[str, bool, bool]]) -> None:
        if operator in ("<<", "<<-"):
            found = self._take(_DELIMITER)
            if found is None:
                raise Opaque("a here-document with an unusual delimiter")
            documents.append((found[1] or found[2] or found[3], not found[3], operator == "<<-"))
            return
        self._take(_BLANKS)
        target = self._word(command.subshell)
        if operator in (">&", "<&"):
            # Bash expands any other target a second time.
            if not (target and re.fullmatch("[0-9]+|-", target)):
                raise Opaque(f"{operator} with a file name")
        elif ">" in operator:
            command.writes.append(target)

    def _skip_document(self, delimiter: str, quoted: bool, indented: bool) -> None:
        while self._at < len(self._text):
            end = self._text.find("\n", self._at) % (len(self._text) + 1)
            line, self._at = self._text[self._at : end], min(end + 1, len(self._text))
            line = line.lstrip("\t") if indented else line
            if line == delimiter:
                return
            if line.startswith(delimiter) and ")" in line:  # Within $(...), bash ends the document there.
                raise Opaque("a here-document that ends in mid-line")
            if not quoted and re.search(r"`|\$[(\[{]|\\$", line):
                raise Opaque("a here-document that expands; quote its delimiter")
        raise Opaque("a here-document with no end")

    def _word(self, subshell: tuple[int, ...]) -> Word:
        pieces: list[Word] = []
        while True:
            if plain := self._take(_UNQUOTED):
                if plain[0].startswith("{") and self._text.startswith(("<", ">"), self._at):
                    raise Opaque("a named file descriptor")
                pieces.append(None if _EXPANDS.search(plain[0]) else plain[0])
            elif self._skip("'"):
                end = self._text.find("'", self._at)
                if end < 0:
                    raise Opaque("an unclosed quote")
                pieces.append(self._text[self._at : end])
                self._at = end + 1
            elif self._skip('"'):
                pieces += ["", *self._double_quoted(subshell)]
            elif self._skip("<(", ">("):
                self._nested(subshell)
                pieces.append(None)
            elif self._skip("\\"):
                pieces.append(self._escaped())
            elif self._text.startswith(("$", "`"), self._at):
                pieces.append(self._expansion(subshell, quoted=False))
            elif pieces:
                return None if None in pieces else "".join(filter(None, pieces))
            else:
                raise Opaque("a redirection with no target")

    def _double_quoted(self, subshell: tuple[int, ...]) -> list[Word]:
        pieces: list[Word] = []
        while not self._skip('"'):
            if self._at >= len(self._text):
                raise Opaque("an unclosed quote")
            if plain := self._take(_QUOTED):
                pieces.append(plain[0])
            elif self._skip("\\"):
                character = self._escaped()
                pieces.append(character if character in '$`"\\' else f"\\{character}")
            else:
                pieces.append(self._expansion(subshell, quoted=True))
        return pieces

    def _escaped(self) -> str:
        character = self._text[self._at : self._at + 1]
        self._at += len(character)
        return "" if character == "\n" else character or "\\"

    def _expansion(self, subshell: tuple[int, ...], *, quoted: bool) -> Word:
        if self._skip("$("):
            self._nested(subshell)
            return None
        if self._skip("`"):
            raise Opaque("backticks; write $(...)")
        if self._take(_VARIABLE):
            if self._text.startswith(("(", "[", "{"), self._at):
                raise Opaque("a bracket after a variable")
            return None
        self._at += 1
        if self._text.startswith(("{", "[", "\\\n", *(() if quoted else "'\"")), self._at):
            raise Opaque("an expansion that is more than a variable's name")
        return "$"
