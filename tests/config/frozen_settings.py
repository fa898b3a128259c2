"""Writes the frozen copy of the settings from their pydantic models. Usage: python -m tests.config.frozen_settings"""

import inspect
import subprocess
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from reconciler.config import compiled
from reconciler.config.settings_file import SettingsFile
from reconciler.config.settings_repository import Repository

FILE = Path(compiled.__file__).with_name("settings.py")
_HEADING = f'''"""What reconciler.yaml says, once it is validated. `make schemas` writes this file, so do not edit it.

The models in `settings_file.py` hold the defaults and the meaning of each key. Importing pydantic would double the time
of an idle tick, so everything else reads these frozen copies. Only an empty value is left out when one is stored, so a
new default never changes what an old record says.
"""

from typing import Literal

from {compiled.__name__} import (
    AgentKind, Argv, EvidenceLevel, Examiner, IntakeSettings, MergePolicy, Review, SandboxMode
)
from {compiled.Value.__module__} import Value
'''
_NAMES = {
    "SettingsFile": "Settings",
    "Limits": "LimitSettings",
    "Paths": "PathSettings",
    "Tiered": "TieredRules",
    "AllowedResources": "DefaultResources",
    "ReviewTerms": "Review",
    "ExaminerTerms": "Examiner",
    "Prices": "Prices",
    "Resources": "Resources",
}
_COMPILED = ("Intake", "ReviewTerms", "ExaminerTerms")  # These are compiled, as the terms of a task file are.
_EXTENDS = {"FurtherRepository": Repository}
_ALIASES = {get_args(value): name for name, value in vars(compiled).items() if get_origin(value) is Literal}


def _type(annotation, classes):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(arguments[0], classes)
    if origin is Literal:
        return _ALIASES.get(arguments) or f"Literal{list(arguments)}"
    if origin in (Union, UnionType):
        options = [_type(each, classes) for each in arguments]
        return " | ".join(each for each in options if not ("str" in options and each.startswith("Literal")))
    if origin is list:
        return f"tuple[{_type(arguments[0], classes)}, ...]".replace("tuple[tuple[str, ...], ...]", "tuple[Argv, ...]")
    if origin is dict:
        return f"dict[str, {_type(arguments[1], classes)}]"
    if issubclass(annotation, BaseModel):
        return _struct(annotation, classes)
    return "None" if annotation is NoneType else annotation.__name__


def _struct(model, classes):
    name = _NAMES.get(model.__name__, f"{model.__name__}Settings")
    if model.__name__ not in _COMPILED:
        base = _EXTENDS.get(model.__name__)
        lines = [f"class {name}({_struct(base, classes) if base else 'Value'}, frozen=True, kw_only=True):"]
        for key, field in model.model_fields.items():
            if base and key in base.model_fields:
                continue
            empty = {"None": " = None", "[]": " = ()", "{}": " = {}", "False": " = False"}.get(repr(field.default), "")
            lines.append(f"    {key}: {_type(field.annotation, classes)}{empty}")
        for key, computed in () if base else model.model_computed_fields.items():
            lines.append(f"    {key}: {computed.return_type.__name__} = {computed.return_type()!r}")
        derived = (value for key, value in vars(model).items() if key not in model.model_computed_fields)
        lines += [f"\n{inspect.getsource(value.fget)}" for value in derived if isinstance(value, property)]
        classes[name] = "\n".join(lines)
    return name


def current_text():
    _struct(SettingsFile, classes := {})
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", FILE]
    source = "\n\n".join([_HEADING, *classes.values()])
    return subprocess.run(ruff, input=source, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    FILE.write_text(current_text())
