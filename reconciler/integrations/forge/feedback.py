"""Reads what a pull request's checks and its trusted reviewers have to say. A stranger's words never leave here."""

from collections.abc import Container

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line, printable
from reconciler.integrations.forge.connect import Trust
from reconciler.integrations.forge.model import FailedCheck, Remark
from reconciler.integrations.forge.seam import Forge, Pull
from reconciler.integrations.forge.visible import visible_text

_WORDS_MAX = 65_536
_SUMMARY_CHARACTERS_MAX = 4000
_LOG_CHARACTERS_MAX = 12_000
_LOGS_MAX = 5


def words_of(markdown: str) -> str:
    return redact(visible_text(markdown[:_WORDS_MAX]))


def failed_checks(forge: Forge, commit: str, tip: str, seen: Container[str]) -> tuple[FailedCheck, ...]:
    """One that is still running on the target is left for later. A target with no result for it counts as passing."""
    failed = {f"check {commit} {check.name}": check for check in forge.checks(commit) if check.result == "failed"}
    new = {key: check for key, check in failed.items() if key not in seen}
    on_target = {(check.name, check.result) for check in forge.checks(tip)} if new else set[tuple[str, str]]()
    found: list[FailedCheck] = []
    for key, check in new.items():
        if (check.name, "failed") in on_target:
            found.append(FailedCheck(key=key, name=one_line(check.name), fails_on_target=True))
        elif (check.name, "pending") not in on_target:
            log = forge.log_of(check, commit) if sum(not each.fails_on_target for each in found) < _LOGS_MAX else ""
            parts = (check.summary[:_SUMMARY_CHARACTERS_MAX], printable(redact(log))[-_LOG_CHARACTERS_MAX:])
            output = printable(redact("\n\n".join(filter(None, parts))))
            found.append(FailedCheck(key=key, name=one_line(check.name), output=output))
    return tuple(found)


def remarks(forge: Forge, pull: Pull, trusts: Trust, seen: Container[str]) -> tuple[Remark, ...]:
    """All that is new, if any of it asks for work."""
    reviews, found = forge.reviews(pull), list[Remark]()

    def add(key: str, by: str, text: str, *, asks: bool) -> None:
        if key not in seen and text and trusts(by):
            found.append(Remark(key=key, by=by, text=text, asks_for_work=asks))

    for position, review in enumerate(reviews):
        later = reviews[position + 1 :]
        if any(each.author == review.author and each.verdict == "approves" for each in later):
            continue  # They have since said that it is good as it is.
        requests = review.verdict == "requests_changes"
        fallback = "They requested changes." if requests and not review.line_comments else ""
        add(f"review {review.id}", review.author, words_of(review.body) or fallback, asks=requests)
        for line in review.line_comments:
            said = words_of(line.body)
            add(f"line {line.id}", line.author, said and f"On {one_line(line.place, 300)}:\n\n{said}", asks=True)
    if not any(remark.asks_for_work for remark in found):
        return ()
    for comment in forge.comments(pull.number) if pull.comments else ():
        add(f"comment {comment.id}", comment.author, words_of(comment.body), asks=False)
    return tuple(found)
