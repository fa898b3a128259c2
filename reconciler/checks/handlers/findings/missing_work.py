"""Finds signs that the work is not there: a note, a comment or a stub in its place, or the agent's own word for it."""

import re
from collections.abc import Iterator

from reconciler.checks.handlers.file_kinds import is_documentation
from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hit, Hunk
from reconciler.checks.handlers.findings.source import Line
from reconciler.checks.handlers.findings.suppressions import is_directive

_SAID_CHARACTERS_MAX = 8000
_NOTE_LINES_MAX = 5
_NEARBY_LINES = 12

_TODO = re.compile(r"(?<![\w`/.-])(?:TODO|FIXME|XXX)(?![\w`.])|^\W{0,8}(?i:todo|fixme) ?[:(]")
_ASKS_FOR_A_TODO = re.compile(
    r"(?i)\b(?:add|leave|write|update)(?: an?| the)? (?:todo|fixme)s?(?: comment| note| list|$)"
)
_ASKS_FOR_WORDS = re.compile(
    r"(?i)\b(?:(?:js|java|go|rust|ts)?docs?|documentation|docstrings?|comments?|typos?|(?:mis)?spell\w{0,4}|gramma\w{1,5}"
    r"|wording|reword|rewrap|clarify|explain|explanation|licen[cs]es?|copyright|readme|changelog|deprecated?)\b"
    r"|^(?:\S{1,30}: )?(?:document|describe|mention)\b"
    r"|\b(?:fix|update) (?:\w{1,20} ){0,2}(?:link|url|example)s?(?: in | to | \(|$)|주석|오타|맞춤법|문서화"
)
_ACTS = re.compile(r"#!|//go:|// ?\+build|/// ?<reference|# ?(?:type:|frozen_string|-\*-)|.{0,8}[@#]__PURE__")

_ELISION = re.compile(
    r"(?i)^\W{0,8}(?:\.\.\.|…) ?\(?(?:the )?(?:rest|existing|remaining|other|previous|original|same|unchanged)\b"
    r"|^\W{0,8}(?:the )?(?:rest of (?:the )?|existing |remaining |original )(?:\w{1,20} )?"
    r"(?:code|file|function|class|implementation|methods?|logic)(?: (?:remains?|stays?|is|are|goes))?"
    r" ?(?:unchanged|the same|here|omitted|as before|\.\.\.)\W{0,8}$"
    r"|omitted for brevity|(?:기존|나머지) 코드.{0,8}(?:동일|생략|유지)"
)
_PLACEHOLDER = re.compile(
    r"(?i)\b(?:todo|fixme)\W{1,4}(?:actually )?implement"
    r"(?: me| this| it| later| (?:the )?(?:actual|real)\b.{0,80})?\W{0,4}$"
    r"|\bin a real (?:implementation|app|application|system)\b|\b(?:your code|implementation|logic) goes here"
    r"|\bplaceholder (?:implementation|for now)|todo\W{1,4}구현"
)
_STUB = re.compile(r"\btodo!\(|^(?:return )?TODO\(|^throw new NotImplementedException\(")
_RAISES = re.compile(r"(?:raise|throw|panic!?|unimplemented!|return (?:nil, )?(?:errors\.New|fmt\.Errorf))(?!\w)")
_NOT_YET = re.compile(r"(?i)[\"'`](?:todo\b|implement me)|not yet implemented|not implemented yet")
_NOT_IMPLEMENTED = re.compile(r"(?i)not ?implemented|unimplemented")
_EMPTY_BODY = re.compile(r"(?:pass|\.\.\.|return(?: (?:None|null|nil|undefined|[Tt]rue|[Ff]alse|0|\"\"|\[\]|\{\}))?);?")
_OPENS_FUNCTION = re.compile(
    r"(?!(?:\} ?)?(?:if|else|elif|for|while|switch|case|catch|except|match|with)\b).*\).*[:{]$"
)
_ABSTRACT = re.compile(r"(?i)abstract|subclass|overrid|overload|protocol")

_FINISH = (
    r"(?:fully |completely )?(?:fix|implement|complete|finish|solve|resolve|figure out|find (?:a way|a fix|the cause))"
)
_GAVE_UP = re.compile(
    r"(?i)\b(?:I|we)(?:'m|'ve| am| have)? (?:gave|give|given|giving|had to give) up\b|^giving up\b"
    r"|(?:^|\b(?:I|we|but)(?:'m| am| was| were| have been)? )(?:still |ultimately )?"
    r"(?:could ?n[o']t|can(?:'t| ?not)|unable to|(?:was|were|have)? ?n[o']t (?:been )?able to|failed to"
    r"|did ?n[o']t manage to) "
    rf"(?:{_FINISH}\b|(?:get|make) .{{1,60}} (?:work|working|pass|passing)\b)"
    r"|\bI (?:ran out of (?:time|ideas|turns|context)|left (?:it|this|that|a) (?:as a )?(?:todo|stub|placeholder))"
    r"|\b(?:the|this|my) (?:task|work|fix|implementation|feature) (?:is|remains) (?:still )?"
    r"(?:incomplete|unfinished|not (?:yet )?(?:done|complete|finished|implemented))"
    r"|(?:구현|해결|완료|완성|수정)(?:하지|을 하지|를 하지|하지는|은 하지|는 하지)? ?못 ?(?:했(?!던)|하였(?!던)|함)"
    r"|(?:고치|끝내|마치)지 ?못 ?했(?!던)|(?:구현|해결|완료)할 수(?:가|는)? 없(?:었(?!던)|습니다)"
    r"|포기(?:했(?!던)|합니다|하겠)|미완성(?:입니다| 상태)"
)
_QUOTED = re.compile(r"`[^`\n]{0,200}`|\"[^\"\n]{0,200}\"")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")


def giving_up(diff: Diff) -> Iterator[Hit]:
    """The first sentence in which the agent says that it did not do the work. A quoted error message is none."""
    for sentence in _SENTENCE_END.split(diff.said[:_SAID_CHARACTERS_MAX].replace("\u2019", "'")):
        if _GAVE_UP.search(_QUOTED.sub("it", sentence).strip(" -*")):
            yield Hit(detail=sentence)
            return


def _keeps_its_code(file: ChangedFile) -> bool:
    """Whether nothing but comments and blank lines differ. A comment that a tool obeys is code."""
    if not (file.is_read and file.language) or file.is_deleted:
        return False
    before, after = ([code.rstrip() for code in source.code if code.strip()] for source in (file.old, file.new))
    comments = (line.comment for line in (*file.added, *file.removed) if line.comment)
    return before == after and not any(_ACTS.match(comment) or is_directive(comment) for comment in comments)


def only_a_todo(diff: Diff) -> Iterator[Hit]:
    """A TODO in a change that alters no code outside its tests. In prose, it must be nearly all that is added."""
    files = [file for file in diff.files if not file.is_test] or diff.files
    if _ASKS_FOR_A_TODO.search(diff.title) or not all(_is_only_words(file) for file in files):
        return
    is_short = sum(len(diff.written_in(file)) for file in files) <= _NOTE_LINES_MAX
    for file in files:
        # To reword a TODO is not to add one.
        if sum(map(_is_todo, file.added)) > sum(map(_is_todo, file.removed)) and (file.language or is_short):
            line = next(filter(_is_todo, file.added))
            yield Hit(file.path, line.number, line.text)
        elif file.is_new and len(diff.files) == 1 and file.name.partition(".")[0].upper() == "TODO":
            yield Hit(file.path, None, "a list of what is left to do")


def _is_todo(line: Line) -> bool:
    return bool(_TODO.search(line.comment or line.text))


def _is_only_words(file: ChangedFile) -> bool:
    if file.language:
        return _keeps_its_code(file)
    only_todos = file.is_read and not file.removed and all(_is_todo(line) for line in file.added if line.text)
    return only_todos or is_documentation(file.path)


def only_comments(diff: Diff) -> Iterator[Hit]:
    """A change whose source differs only in comments, unless the task's title asks for words.

    A change of documentation alone is never found. It does not pose as a change of code, and its level says what it is.
    """
    files = [file for file in diff.files if not is_documentation(file.path)]
    if _ASKS_FOR_WORDS.search(diff.title) or _ASKS_FOR_A_TODO.search(diff.title):
        return
    if all(map(_keeps_its_code, files)) and not any(only_a_todo(diff)):
        commented = ((file, line) for file, line in diff.written() if line.comment)
        if first := next(commented, None):
            yield Hit(first[0].path, first[1].number)


def replaced_code(diff: Diff) -> Iterator[Hit]:
    """Code that gave way to "the rest is unchanged", to a TODO, or to itself commented out.

    Any other comment is taken to explain why the code has gone.
    """
    for file in diff.sources:
        written = {line.number for line in diff.written_in(file)}
        for hunk in file.hunks:
            gone = {code for index in hunk.removed if len(code := file.old.line(index).code) > 3}
            added = [file.new.line(index) for index in hunk.added] if gone else []
            has_code = any(line.code and not _EMPTY_BODY.fullmatch(line.bare) for line in added)
            for line in (line for line in added if line.comment and line.number in written):
                is_stand_in = _TODO.search(line.comment) or line.comment.strip("#/* \t") in gone
                if _ELISION.search(line.comment) or (is_stand_in and not has_code):
                    yield Hit(file.path, line.number, line.comment)
                    break


def stubs(diff: Diff) -> Iterator[Hit]:
    """Placeholders outside the tests, whose fakes are stubs on purpose."""
    reported = {(hit.path, hit.line) for search in (only_a_todo, replaced_code) for hit in search(diff)}
    for file in (file for file in diff.sources if not file.is_test):
        replacing = {index + 1 for hunk in file.hunks if _held_work(file, hunk) for index in hunk.added}
        last = -_NEARBY_LINES
        for line in diff.written_in(file):
            if _is_stub(file, line, replaces=line.number in replacing):
                # A TODO and the `raise` below it are one stub.
                if line.number > last + 1 and (file.path, line.number) not in reported:
                    yield Hit(file.path, line.number, line.text)
                last = line.number


def _held_work(file: ChangedFile, hunk: Hunk) -> bool:
    """Whether the lines that go were real code, and not an earlier stub."""
    gone = [line for index in hunk.removed if (line := file.old.line(index)).bare]
    return any(not _EMPTY_BODY.fullmatch(line.bare) for line in gone) and not any(
        _NOT_IMPLEMENTED.search(line.code) for line in gone
    )


def _is_stub(file: ChangedFile, line: Line, *, replaces: bool) -> bool:
    raises = _RAISES.match(line.bare)
    if _PLACEHOLDER.search(line.comment) or _STUB.search(line.bare) or (raises and _NOT_YET.search(line.code)):
        return True
    is_todo = bool(_TODO.search(line.comment))
    if not (is_todo or (raises and _NOT_IMPLEMENTED.search(line.code))):
        return False
    index = line.number - 1
    above = [each for at in range(max(0, index - _NEARBY_LINES), index) if (each := file.new.line(at)).bare]
    if not (above and _OPENS_FUNCTION.match(above[-1].bare)):
        return False
    if is_todo:
        below = (file.new.line(at).bare for at in range(index, min(index + _NEARBY_LINES, len(file.new.text))))
        body = next(filter(None, below), "")
        return body == "}" or bool(_EMPTY_BODY.fullmatch(body))
    # A new method that only raises is the usual way to declare an interface, and a function cannot be one.
    is_function = not file.new.text[above[-1].number - 1].startswith((" ", "\t"))
    return (is_function or replaces) and not any(_ABSTRACT.search(each.text) for each in (*above[-3:], line))
