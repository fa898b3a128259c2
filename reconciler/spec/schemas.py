"""JSON Schemas for editors and CI, generated from the models."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from reconciler.spec.pipeline import Pipeline
from reconciler.spec.settings import Settings
from reconciler.spec.task_file import TaskTerms


class _AsPeopleWrite(GenerateJsonSchema):
    """Accepts what the loader does: one value for a list, and `x-` keys."""

    def list_schema(self, schema: core_schema.ListSchema) -> JsonSchemaValue:
        many = super().list_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return super().model_schema(schema) | {"patternProperties": {"^x-": {}}}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_files() -> dict[str, str]:
    files: dict[str, str] = {}
    for name, model in (("pipeline", Pipeline), ("reconciler", Settings), ("task", TaskTerms)):
        schema = {"$schema": _AsPeopleWrite.schema_dialect} | model.model_json_schema(schema_generator=_AsPeopleWrite)
        if model is TaskTerms:
            schema["additionalProperties"] = True
        files[f"{name}.schema.json"] = json.dumps(schema, indent=2) + "\n"
    return files
