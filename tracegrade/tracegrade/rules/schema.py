"""The JSON Schema of a policy as users write it, short forms included, for their editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tracegrade_schemas.policy import Approval, Policy
from tracegrade_schemas.rules import After

_SHORT_FORMS: dict[type, str] = {After: "string", Approval: "boolean"}


class _WithShortForms(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        # An editor reads `version: 2` as a number and `when: true` as a boolean.
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def list_schema(self, schema: core_schema.ListSchema) -> JsonSchemaValue:
        many = super().list_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        full = super().model_schema(schema)
        return full | {"type": ["object", _SHORT_FORMS[schema["cls"]]]} if schema["cls"] in _SHORT_FORMS else full


def policy_schema() -> dict[str, Any]:
    return {"$schema": _WithShortForms.schema_dialect} | Policy.model_json_schema(schema_generator=_WithShortForms)
