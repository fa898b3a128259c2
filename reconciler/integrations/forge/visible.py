"""Takes out of a forge's Markdown what its page does not show.

The person who put the label on has vouched for the page, and not for its source. Code is shown as it is written, so it
stays whole. Everything else keeps its Markdown, since rendering it would turn `__init__.py` into `init.py`.
"""

import html
import re
import unicodedata
from typing import Any

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark").disable("inline")
_CODE_SPAN = r"(?P<code>(?<![`\\])(?P<ticks>`++)(?s:.){1,4000}?(?<!`)(?P=ticks)(?!`))"
_ATTRIBUTES = r"""(?:\s(?:[^"'>]|"[^"]*+"|'[^']*+'){0,4000}+)?"""
_HTML = (
    r"<!--(?s:.*?)(?:-->|\Z)|<[!?][^>]*+>?"
    r"|<(?P<unshown>script|style|template|noscript|iframe|object|title)\b(?s:.*?)(?:</(?P=unshown)\s*>|\Z)"
    rf"|(?P<tag></?[a-z][a-z0-9-]*+{_ATTRIBUTES}/?>)"
)
_ALT_TEXT = r"(?P<image>!\[(?:[^\[\]]|\[[^\[\]]*+\])*+\])(?=[(\[])"
_LINK_TITLE = r"""(?P<link>\]\(\s*+(?:<[^>]*+>|\S*+))\s++(?:"(?:\\.|[^"])*+"|'(?:\\.|[^'])*+'|\([^)]*+\))\s*+\)"""
_EMPTY_LINK = r"(?<!!)\[\s*+\]\([^)]*+\)"
_ENTITY = r"(?P<entity>&#?\w{1,32};)"
_IN_HTML = re.compile(f"{_HTML}|{_ENTITY}", re.IGNORECASE)
_IN_MARKDOWN = re.compile(f"{_CODE_SPAN}|{_HTML}|{_ALT_TEXT}|{_EMPTY_LINK}|{_LINK_TITLE}|{_ENTITY}", re.IGNORECASE)
_SOURCE = re.compile(r"""\s(?:src|href)\s*=\s*["']?(https?://[^\s"'>]+)""", re.IGNORECASE)
# Variation selectors and Hangul fillers are not format characters, and are just as invisible.
_ALSO_INVISIBLE = re.compile("[\u034f\u115f\u1160\u3164\uffa0\u180b-\u180f\ufe00-\ufe0f\U000e0000-\U000e0fff]")


def without_invisible(text: str) -> str:
    shown = (each for each in text if each in "\n\t" or unicodedata.category(each) not in ("Cc", "Cf", "Cs"))
    return _ALSO_INVISIBLE.sub("", "".join(shown))


def _shown(found: re.Match[str]) -> str:
    parts = found.groupdict()
    if parts.get("code"):
        return found[0]
    if parts["entity"]:
        return found[0] if without_invisible(html.unescape(found[0])) else ""
    if parts["tag"]:
        address = _SOURCE.search(found[0])
        return f"({address[1]})" if address else ""
    return "![]" if parts.get("image") else f"{parts['link']})" if parts.get("link") else ""


def visible_text(source: str) -> str:
    # The source is parsed as the forge parses it. An invisible character can keep three backticks from being a fence.
    lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    definitions: dict[str, Any] = {}
    blocks = [token for token in _PARSER.parse("\n".join(lines), definitions) if token.map and not token.nesting]
    kept: list[str] = []
    end = 0
    for block in blocks:
        start, stop = block.map or (0, 0)
        text = "\n".join(lines[start:stop])
        kept += [""] if start > end else []  # Between blocks are blank lines, and definitions of links.
        end = stop
        if block.type == "fence":
            language = re.match(r"[\w+#.-]{0,20}", block.info.strip())
            opening = lines[start].partition(block.markup)[0] + block.markup + (language[0] if language else "")
            kept += [opening, *lines[start + 1 : stop]]
        elif block.type == "code_block":
            kept.append(text)
        else:
            kept.append((_IN_HTML if block.type == "html_block" else _IN_MARKDOWN).sub(_shown, text))
            if block.type == "html_block" and text.rfind("<!--") > text.rfind("-->"):
                break  # A comment that is left open hides the rest of the page.
    text = re.sub(r"\A\s*\n", "", without_invisible("\n".join(kept))).rstrip()
    used = {label: link for label, link in definitions.get("references", {}).items() if f"[{label}]" in text.upper()}
    return "\n\n".join([text, *(f"[{label.lower()}]: {link['href']}" for label, link in used.items())])
