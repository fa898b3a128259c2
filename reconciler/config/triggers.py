"""The `triggers` section of a pipeline."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from reconciler.config.compiled import Trigger
from reconciler.config.document import Document, Location
from reconciler.config.fields import Choice, Text, Zone
from reconciler.config.parsing import Model

_CHARACTERS_MAX = 500


def _short(text: str) -> str:
    if len(text) > _CHARACTERS_MAX:
        raise ValueError(f"it is longer than the limit of {_CHARACTERS_MAX} characters")
    return " ".join(text.split())


def _schedule(text: str) -> str:
    from reconciler.config.cron import schedule_problem

    if problem := schedule_problem(text):
        raise ValueError(f"'{text}' is not a cron schedule: {problem}")
    return text


def _event(glob: str) -> str:
    from wcmatch import fnmatch

    name = glob.rpartition("/")[2].removesuffix(".notified")
    if name != glob or not glob.endswith((".done", "*", "?", "]", "}")):
        better = f"{name.removesuffix('.done') or '*'}.done"
        raise ValueError(f"'{glob}' can never match, since an event is named <task>.done; write '{better}'")
    try:
        fnmatch.compile(glob, flags=fnmatch.BRACE)
    except Exception as error:  # wcmatch exports no class for a pattern that expands too far.
        raise ValueError(f"'{glob}' cannot be used: {error}") from None
    return glob


class TriggerTerms(Model):
    schedule: Annotated[Text, AfterValidator(_short), AfterValidator(_schedule)] | None = None
    """Five cron fields, or one of the @daily family."""
    event: Annotated[Text, AfterValidator(_short), AfterValidator(_event)] | None = None
    """A glob on marker names, such as "task-*.done"."""
    timezone: Zone | None = None
    """The time zone of the schedule. Default: the workspace's."""
    catch_up: Choice[Literal["latest", "none"]] = "latest"
    """Whether a schedule that was missed fires once, late, or not at all."""
    overlap: Choice[Literal["skip", "queue"]] | None = None
    """What to do while the pipeline has a run. Default: a schedule skips, and an event starts another."""


def check_trigger(terms: TriggerTerms, document: Document, at: Location) -> None:
    if terms.schedule:
        from reconciler.config.cron import next_firing

        if next_firing(terms.schedule, "UTC", 0) is None:
            message = f"'{terms.schedule}' never fires, since there is no such date"
            document.report((*at, "schedule"), "schedule", message, "warning")
    elif terms.event:
        for key in sorted({"timezone", "catch_up"} & terms.model_fields_set):
            document.report((*at, key), key, f"{key} applies only to a schedule; remove it", "warning")


def compile_trigger(terms: TriggerTerms) -> Trigger:
    return Trigger(**terms.model_dump())
