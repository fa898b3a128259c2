"""The JSON that `list` gives."""

from datetime import datetime
from typing import Any

from reconciler.plan.world import World


def list_pipelines(world: World, at: datetime | None = None) -> list[dict[str, Any]]:
    return [{"id": file.id, "file": file.file, "valid": file.valid, "next_run": None} for file in world.spec.files]
