"""Reads a reviewer's verdict out of its final words."""

import re

from reconciler.config.guards.text import one_line
from reconciler.core.notices import clean
from reconciler.merge.model.jobs import ReviewVerdict, ReviewVerdictOf
from reconciler.store.blobs import load_blob
from reconciler.store.context import Context

_REVIEW_CHARACTERS_MAX = 20_000
_VERDICT = re.compile(
    r'^[\s*_#>`"{-]{0,12}(?:final )?verdict[\s*_`"]{0,6}:[\s*_`"]{0,6}'
    r"(approve|reject|request[ _]changes|changes[ _]requested)",
    re.IGNORECASE | re.MULTILINE,
)
_DOUBTS_MAX = 5
_DOUBT = re.compile(
    r"^[\s*_#>`-]{0,12}doubts?[*_`]{0,4}:[*_` ]{0,6}(?!(?:none|no|n/a)\W*$)(\S.*)", re.IGNORECASE | re.MULTILINE
)
_OPENS_WITH_NO = re.compile(r"\W{0,12}(?:reject(?:ed)?|request[ _]changes|changes[ _]requested)\b", re.IGNORECASE)


def review_verdict_of(context: Context, query: ReviewVerdictOf) -> ReviewVerdict:
    review = query.review
    message = load_blob(context.layout, review.round.message) if review.round.message else ""
    summary = review.round.report.summary if review.round.report else ""
    text = (message if summary in message else f"{summary}\n\n{message}".strip())[-_REVIEW_CHARACTERS_MAX:]
    said = [word.lower() == "approve" for word in _VERDICT.findall(text)]
    if not any(said) and (said or _OPENS_WITH_NO.match(summary) or _OPENS_WITH_NO.match(message)):
        return ReviewVerdict(verdict="reject", text=text)
    doubts = tuple(dict.fromkeys(one_line(clean(doubt), 300) for doubt in _DOUBT.findall(text)))[:_DOUBTS_MAX]
    if said:
        # Both lines at once may be an echo of something that the author planted.
        return ReviewVerdict(verdict="approve" if all(said) else None, text=text, doubts=doubts)
    plain = review.attempts[-1].agent in ("command", "external")
    return ReviewVerdict(verdict="approve" if plain else None, text=text, doubts=doubts)
