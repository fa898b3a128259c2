"""GitHub's own description of its API, as the judge of a stand-in's requests and replies."""

import json
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator

FILE = Path(__file__).parents[3] / ".tools/github-openapi/api.github.com.json"
MISSING = "GitHub's OpenAPI description is not in .tools/; `source .ci/install/forges.sh` installs it"
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@cache
def _description():
    return json.loads(FILE.read_bytes())


@cache
def _referenced(ref):
    _, _, kind, name = ref.split("/")
    return _plain(_description()["components"][kind][name])


def _plain(node):
    """As JSON Schema, which has no `nullable`. References are put in place."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _referenced(node["$ref"])
    plain = {key: _plain(value) for key, value in node.items() if key not in ("example", "examples")}
    return {"anyOf": [plain, {"type": "null"}]} if plain.get("nullable") is True else plain


@cache
def _operation(method, template):
    return _plain(_description()["paths"][template][method.lower()])


def is_for_apps(method, template):
    return _operation(method, template)["x-github"]["enabledForGitHubApps"]


def check_request(method, template, path, query, body):
    operation = _operation(method, template)
    declared = {(each["in"], each["name"]): each["schema"] for each in operation.get("parameters", ())}
    given = {("path", name): value for name, value in path.items()} | {("query", k): v for k, v in query.items()}
    for (place, name), value in given.items():
        assert (place, name) in declared, f"{method} {template} has no parameter {name}"
        schema = declared[place, name]
        Draft4Validator(schema).validate(int(value) if schema.get("type") == "integer" else value)
    if body is not None:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        Draft4Validator(schema).validate(body)
        assert set(body) <= set(schema["properties"]), f"{method} {template} takes no {set(body)}"


def checked_reply(method, template, status, content):
    """The content, with the required fields that it leaves out. It may hold no field that GitHub does not have."""
    response = _operation(method, template)["responses"][str(status)]
    if content is None:
        return None
    schema = response["content"]["application/json"]["schema"]
    whole = _completed(schema, content)
    Draft4Validator(schema).validate(whole)
    return whole


def _completed(schema, given=...):
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        if given is None or (given is ... and {"type": "null"} in choices):
            return None
        objects = [each for each in choices if each.get("type") != "string"]
        return _completed((objects if isinstance(given, dict) else choices)[0], given)
    if isinstance(given, list):
        return [_completed(schema["items"], item) for item in given]
    if "properties" in schema or schema.get("type") == "object":
        given, fields = {} if given is ... else given, schema.get("properties", {})
        assert set(given) <= set(fields), f"GitHub has no field {set(given) - set(fields)} there"
        names = [*given, *schema.get("required", ())]
        return {name: _completed(fields.get(name, {}), given.get(name, ...)) for name in names}
    if given is not ...:
        return given
    return schema["enum"][0] if "enum" in schema else _BLANKS.get(schema.get("type"))


def pattern_of(template):
    """Only a branch's name may hold a slash."""
    return re.compile(re.sub(r"\{(\w+)\}", lambda m: f"(?P<{m[1]}>{'.+' if m[1] == 'branch' else '[^/]+'})", template))
