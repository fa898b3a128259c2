"""The part of `show` that is about people: the open question, what has been said, and each attempt's prompt."""

from reconciler.api.views import Json
from reconciler.cli.output import Span, section
from reconciler.core.wording import spoken


def show_dealings(shown: Json) -> None:
    if question := shown.get("question"):
        lines = [*question["text"].split("\n"), *(f"- {option}" for option in question["options"])]
        section(f"It asks (reconcile answer {shown['id']} TEXT)", [[line] for line in lines])
    said: list[Span] = []
    for note in shown.get("notes", ()):
        when = f"after attempt {note['after_attempt']}" if note["after_attempt"] else "before its first attempt"
        said.append((f"{note['kind']} by {note['by']}, {when}", "bold"))
        said += [(f"> {line}", "dim") for line in (note["question"] or "").splitlines()]
        said += note["text"].splitlines()
    said += [
        (f"{each['by']} widened its scope by {', '.join(each['paths'])}", "bold") for each in shown.get("widened", ())
    ]
    if reverted := shown.get("reverted"):
        said.append((f"reverted by {reverted['by']} in {reverted['commit'][:12]} ({reverted['task']})", "bold"))
    said += [
        f"{each['id']}, the revert of {each['reverts']}, is {spoken(each['state'], each['reason'])}"
        for each in shown.get("reverted_by", ())
    ]
    section("From people", [[line] for line in said])
    prompted = [attempt for attempt in shown.get("attempts", ()) if attempt["prompt"]]
    section("Prompts", [[f"attempt {attempt['number']}", attempt["prompt"]] for attempt in prompted])
