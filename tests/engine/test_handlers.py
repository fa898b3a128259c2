import subprocess
import typing

import msgspec
import pytest

from reconciler.core.effects import Job, Operation
from reconciler.engine.handlers import handler_of, job_named, kinds_of
from reconciler.merge.model.work import Work
from reconciler.pipelines.model.run import Check
from reconciler.tasks.model.task import TaskFields
from tests.support.workspace import RECONCILE, step

_BASES = ("Query", "Effect", "Job", "ChangeJob", "CheckJob", "CheckoutJob")


def test_every_operation_has_a_handler_and_every_job_a_name_of_its_own():
    kinds = [kind for kind in kinds_of(Operation) if kind.__name__ not in _BASES and kind is not Check]

    assert len(kinds) > 50
    assert all(callable(handler_of(kind)) for kind in kinds)
    assert all(job_named(kind.__name__) is kind for kind in kinds if issubclass(kind, Job))


def test_no_job_is_given_a_whole_task():
    def field_types(kind):
        for field in msgspec.structs.fields(kind):
            yield from (field.type, *typing.get_args(field.type))

    given = {each for kind in kinds_of(Job) for each in field_types(kind) if isinstance(each, type)}

    assert Work in given
    assert not [each for each in given if issubclass(each, TaskFields)]


@pytest.mark.parametrize("command", ["tick", "status"])
def test_an_idle_command_imports_no_large_library_and_no_adapter(ws, command):
    ws.pipeline(step("a"))
    ws.cli("run", "p", "--wait")

    done = subprocess.run([RECONCILE[0], "-X", "importtime", *RECONCILE[1:], command], cwd=ws.root, capture_output=True)

    imported = {line.rpartition(b"|")[2].strip().decode() for line in done.stderr.splitlines()}
    assert "reconciler.store.ledger" in imported
    assert not imported & {"pydantic", "yaml", "networkx", "transitions", "reconciler.git", "reconciler.agents"}
