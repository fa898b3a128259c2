"""JSON Schemas for editors and CI, generated from the models."""

import ast
import inspect
import json
from itertools import pairwise
from typing import Any, cast

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from reconciler.config.parsing import Model
from reconciler.config.pipeline import Pipeline
from reconciler.config.settings_file import SettingsFile
from reconciler.config.task_file import TaskTerms


def _descriptions(model: type) -> dict[str, str]:
    """The text below each field. pydantic can find it too, but would do so at every start, for 60 ms."""
    sources = (inspect.getsource(base) for base in reversed(model.__mro__) if issubclass(base, Model))
    return {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(below.value))
        for source in sources
        for field, below in pairwise(cast(ast.ClassDef, ast.parse(source).body[0]).body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


class _AsPeopleWrite(GenerateJsonSchema):
    """Accepts what the loader does: one value for a list, and `x-` keys."""

    def list_schema(self, schema: core_schema.ListSchema) -> JsonSchemaValue:
        many = super().list_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described, descriptions = super().model_schema(schema), _descriptions(schema["cls"])
        for name in descriptions.keys() & described["properties"].keys():
            described["properties"][name]["description"] = descriptions[name]
        return described | {"patternProperties": {"^x-": {}}}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_files() -> dict[str, str]:
    files: dict[str, str] = {}
    for name, model in (("pipeline", Pipeline), ("reconciler", SettingsFile), ("task", TaskTerms)):
        schema = {"$schema": _AsPeopleWrite.schema_dialect} | model.model_json_schema(schema_generator=_AsPeopleWrite)
        if model is TaskTerms:
            schema["additionalProperties"] = True
        files[f"{name}.schema.json"] = json.dumps(schema, indent=2) + "\n"
    return files
