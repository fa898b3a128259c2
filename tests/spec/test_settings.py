from typing import get_args, get_type_hints

from msgspec import Struct
from pydantic import BaseModel

from reconciler.spec.settings import Settings, TeamSettings
from reconciler.spec.settings_file import SettingsFile, freeze_settings


def _classes_in(annotation, base):
    if isinstance(annotation, type) and issubclass(annotation, base):
        return [annotation]
    return [found for argument in get_args(annotation) for found in _classes_in(argument, base)]


def _pairs(model, struct):
    yield model, struct
    for name, hint in get_type_hints(struct).items():
        # The terms of the intake are compiled, as those of a task file are.
        if name != "intake" and (inner := _classes_in(hint, Struct)):
            yield from _pairs(*_classes_in(model.model_fields[name].annotation, BaseModel), *inner)


def test_the_frozen_settings_have_every_key_of_the_file():
    pairs = list(_pairs(SettingsFile, Settings))

    assert len(pairs) > 10
    assert [set(model.model_fields) for model, _ in pairs] == [
        set(struct.__struct_fields__) - {"sandbox_is_default"} for _, struct in pairs
    ]


def test_a_team_that_names_no_sandbox_gets_the_strict_one():
    teams = freeze_settings(SettingsFile.model_validate({"teams": {"a": {}, "b": {"sandbox": "auto"}}})).teams

    assert teams == {"a": TeamSettings(sandbox="strict", sandbox_is_default=True), "b": TeamSettings()}
