"""The JSON Schema of a contract, derived from the models, with every spelling that they accept."""

import typing
from collections.abc import Iterator
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema as core

from lakelogic_dagster.contract.base import Section
from lakelogic_dagster.contract.consumers import ConsumerContract
from lakelogic_dagster.contract.files.project_files import DEFAULTS
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.server import Server

_SCALARS = ["string", "number", "boolean"]
# A placeholder or a variable can stand for any value.
_PLACEHOLDER = r"\{"
_TRUTHS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_OFF = {"enum": [None, False, [], {}], "description": "Not supported by this version.", "deprecated": True}


def contract_schema(*, consumer: bool = False) -> dict[str, Any]:
    model = ConsumerContract if consumer else Contract
    schema = model.model_json_schema(schema_generator=_Generator)
    if not consumer:
        # Reading a contract moves it to the contract's own.
        schema["$defs"][Server.__name__]["properties"]["schema_policy"] = schema["properties"][
            "schema_policy"
        ]
    return {"$schema": _Generator.schema_dialect, **schema, "type": "object"}


def _any_case(words: list[str] | tuple[str, ...]) -> str:
    """JSON Schema's patterns have no flag for it."""
    spelled = ("".join(f"[{one.upper()}{one}]" if one.isalpha() else one for one in word) for word in words)
    return rf"^\s*({'|'.join(spelled)})\s*$|{_PLACEHOLDER}"


def _or_null(schema: JsonSchemaValue) -> JsonSchemaValue:
    """By widening its type where it can be, as editors then report the fault itself."""
    if "$ref" in schema or not {"type", "anyOf", "enum"} & set(schema):
        return schema
    if "type" in schema and "enum" not in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return {**schema, "type": list(dict.fromkeys([*types, "null"]))}
    options = schema.get("anyOf", [schema])
    return {"anyOf": options if {"type": "null"} in options else [*options, {"type": "null"}]}


def _mappings_in(annotation: object) -> Iterator[type[Section]]:
    """The sections that are reached without going through a list."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
        for field in annotation.model_fields.values():
            yield from _mappings_in(field.annotation)
    elif typing.get_origin(annotation) is not tuple:
        for argument in typing.get_args(annotation):
            yield from _mappings_in(argument)


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core.ModelSchema) -> JsonSchemaValue:
        section, made = schema["cls"], super().model_schema(schema)
        assert issubclass(section, Section)
        validators = section.__pydantic_decorators__.model_validators
        own = set(validators).difference(Section.__pydantic_decorators__.model_validators)
        has_short_form = any(validators[name].info.mode == "before" for name in own)
        made["type"] = ["object", "null", *([*_SCALARS, "array"] if has_short_form else [])]
        made |= {"items": {"type": _SCALARS}} if has_short_form else {}
        made["properties"] |= dict.fromkeys(sorted(section.unsupported), _OFF)
        defaults = (field.annotation for name, field in Contract.model_fields.items() if name in DEFAULTS)
        if any(section in _mappings_in(annotation) for annotation in defaults):
            # The project's files may supply what is missing.
            made.pop("required", None)
        return made

    def default_schema(self, schema: core.WithDefaultSchema) -> JsonSchemaValue:
        """A key without a value declares nothing."""
        made, default = _or_null(self.generate_inner(schema["schema"])), schema.get("default")
        return {**made, "default": default} if isinstance(default, bool | int | str) else made

    def nullable_schema(self, schema: core.NullableSchema) -> JsonSchemaValue:
        return _or_null(self.generate_inner(schema["schema"]))

    def function_before_schema(self, schema: core.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """What a validator lets through is found by trying it."""
        inner = self.generate_inner(schema["schema"])
        if schema["schema"]["type"] in ("model", "model-fields") or "properties" in inner:
            return inner

        def reading(value: object) -> object:
            try:
                return schema["function"]["function"](value)  # type: ignore[call-arg]
            except (ValueError, TypeError):
                return None

        if reading("a") == ["a"]:
            return {"anyOf": [inner, inner.get("items", {})]}
        if reading(1) == "1" and inner.get("type") == "string":
            return {**inner, "type": _SCALARS}
        return inner

    def function_plain_schema(self, schema: core.PlainValidatorFunctionSchema) -> JsonSchemaValue:
        return {"type": _SCALARS}

    def literal_schema(self, schema: core.LiteralSchema) -> JsonSchemaValue:
        words = [str(word).lower() for word in schema["expected"]]
        return {"anyOf": [{"enum": schema["expected"]}, {"type": "string", "pattern": _any_case(words)}]}

    def bool_schema(self, schema: core.BoolSchema) -> JsonSchemaValue:
        return {
            "type": ["boolean", "string", "integer"],
            "pattern": _any_case(_TRUTHS),
            "minimum": 0,
            "maximum": 1,
        }

    def int_schema(self, schema: core.IntSchema) -> JsonSchemaValue:
        return self._number(schema, "integer")

    def float_schema(self, schema: core.FloatSchema) -> JsonSchemaValue:
        return self._number(schema, "number")

    def decimal_schema(self, schema: core.DecimalSchema) -> JsonSchemaValue:
        return self._number(schema, "number")

    def _number(self, schema: Any, kind: str) -> JsonSchemaValue:
        ends = {
            word: float(schema[key]) for key, word in self.ValidationsMapping.numeric.items() if key in schema
        }
        return {
            "type": [kind, "string"],
            "pattern": rf"^\s*[-+]?[0-9._]+([eE][-+]?[0-9]+)?\s*$|{_PLACEHOLDER}",
            **ends,
        }
