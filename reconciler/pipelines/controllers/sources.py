"""Sets aside a pipeline file that cannot be used, and quarantines one that holds a secret."""

from collections.abc import Iterator
from typing import Any

from reconciler.config.findings import errors_in
from reconciler.core.controller import Controller, each_pass
from reconciler.core.effects import Effect
from reconciler.core.notices import notify
from reconciler.core.world import World
from reconciler.pipelines.model.run import Quarantine, Source, SourceState


def _survey(world: World) -> None:
    broken = {f"{file.file}#{file.version[:12]}": file for file in world.spec.files if not file.valid}
    for source in world.records.of(Source, SourceState.INVALID):
        if source.id not in broken:
            world.archive(source)
    for source_id, file in broken.items():
        if world.records.get(Source, source_id):
            continue
        source = world.create(Source(id=source_id, file=file.file, version=file.version))
        if file.holds_secret:
            lines = ", ".join(str(finding.line) for finding in file.findings if finding.rule == "secret")
            world.transition(source, SourceState.QUARANTINING, f"it holds a secret (line {lines})")
        else:
            world.transition(source, SourceState.INVALID, "")
            errors = "\n".join(map(str, errors_in(file.findings)[:5]))
            notify(world, "problem", file.id, f"{file.file} cannot be used until it is fixed:\n{errors}")


def _move_effects(world: World, source: Source) -> Iterator[Effect[Any]]:
    still_bad = any(file.file == source.file and file.holds_secret for file in world.spec.files)
    yield Quarantine(key=source.key, file=source.file if still_bad else "")


def _confirm_move(world: World, source: Source) -> None:
    if world.result(source.key):
        text = f"{source.file} was moved to state/quarantine/: {source.reason}. Replace that secret"
        world.archive(world.transition(source, SourceState.QUARANTINED, text))
        notify(world, "quarantine", source.file, text)


CONTROLLERS = (each_pass(_survey), Controller(Source, (SourceState.QUARANTINING,), _confirm_move, _move_effects))
