"""The `triggers` section of a pipeline."""

from typing import Literal

from reconciler.spec.fields import Choice, Text, Zone
from reconciler.spec.model import Model
from reconciler.spec.work import Trigger


class TriggerTerms(Model):
    schedule: Text | None = None
    """Five cron fields, or one of the @daily family."""
    event: Text | None = None
    """A glob on marker names, such as "task-*.done"."""
    timezone: Zone | None = None
    catch_up: Choice[Literal["latest", "none"]] = "latest"
    overlap: Choice[Literal["skip", "queue"]] | None = None


def freeze_trigger(terms: TriggerTerms) -> Trigger:
    return Trigger(**terms.model_dump())
