"""The base of every model that people write, and the step from a document to a model and its findings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import ErrorDetails

from reconciler.config.document import Document, Location, quotable
from reconciler.config.fields import did_you_mean
from reconciler.config.limits import FINDINGS_MAX


@dataclass
class _Reading:
    salvage: bool = False
    errors_left: int = 10 * FINDINGS_MAX
    """pydantic keeps every error, and a million fill the memory. One counts again at each level that it passes."""


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any, info: ValidationInfo) -> Any:
        """A key with nothing after it means the default, and `x-` keys are there to hold anchors."""
        reading: _Reading = info.context or _Reading()
        if not isinstance(data, dict) and data is not None and not reading.salvage:
            return data
        fields, kept = cls.__pydantic_fields__, dict[str, Any]()
        for key, value in cast(dict[str, Any], data).items() if isinstance(data, dict) else ():
            if key in fields:
                if value is not None:
                    kept[key] = value
            elif not (reading.salvage or key.startswith("x-")) and reading.errors_left > 0:
                reading.errors_left -= 1
                kept[key] = value
        return {key: None for key, field in fields.items() if field.is_required()} | kept if reading.salvage else kept

    @field_validator("*", mode="wrap")
    @classmethod
    def _salvage(cls, value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        reading: _Reading = info.context or _Reading()
        try:
            if reading.errors_left > 0 and not (value is None and reading.salvage):
                return validate(value)
        except ValidationError as invalid:
            if not reading.salvage:
                reading.errors_left -= invalid.error_count()
                raise
        field = cls.__pydantic_fields__[info.field_name or ""]
        return None if field.is_required() else field.get_default(call_default_factory=True)


M = TypeVar("M", bound=Model)


def parse(model: type[M], document: Document) -> M:
    """Validate a document, adding what is wrong to its findings.

    An invalid document still gives a model, so that later rules can report too. There, a bad value has become
    the field's default, or None if it has none.
    """
    try:
        return model.model_validate(document.data, context=_Reading())
    except ValidationError as invalid:
        for error in invalid.errors(include_url=False, include_context=False):
            location = [part for part in error["loc"] if part != "[key]"]
            document.report(location, *_explain(model, location, error))
    return model.model_validate(document.data, context=_Reading(salvage=True))


_PLAINER = {
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "string_type": "should be text; quote it if it holds ': ' or starts with [ or {",
    "int_parsing": "should be a whole number, such as 200000",
    "float_parsing": "should be a number, such as 30 or 0.5",
    "bool_parsing": "should be true or false",
    "too_short": "needs at least one entry",
}


def _explain(model: type[Model], location: Location, error: ErrorDetails) -> tuple[str, str]:
    key = next((part for part in reversed(location) if isinstance(part, str)), "the file")
    if error["type"] == "extra_forbidden":
        known = _keys_at(model, location[:-1])
        return "unknown_key", f"unknown key '{key}'{did_you_mean(key, known) or '; the keys are ' + ', '.join(known)}"
    rule = key if location else "structure"
    if error["type"] == "missing":
        return rule, f"'{key}' is required"
    if error["type"] == "value_error":
        return rule, f"{key}: {error['msg'].removeprefix('Value error, ')}"
    problem = _PLAINER.get(error["type"]) or error["msg"].removeprefix("Input ").removeprefix("List ")
    given = f", not '{quotable(error['input'], 60)}'" if isinstance(error["input"], str) else ""
    return rule, f"{key} {problem}{given}"


def _keys_at(model: type[Model], location: Location) -> list[str]:
    in_mapping = False
    for part in location:
        if in_mapping:
            in_mapping = False
        elif isinstance(part, str) and (field := model.model_fields.get(part)):
            in_mapping = getattr(field.annotation, "__origin__", None) is dict
            model = _model_in(field.annotation) or model
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[Model] | None:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
