"""config.yaml's JSON Schema. Refresh the copy with `python -m rowgate.authoring.schema > docs/config.schema.json`.

rowgate reads each scalar as the text that was typed. An editor's parser makes numbers, booleans and nulls of them
first, so the schema takes those wherever rowgate would take their text.
"""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from rowgate.config.pipeline import PipelineSection

Schema = dict[str, Any]

_DIGITS = r"^\s*[-+]?[0-9][0-9_]*(\.0+)?\s*$"
_BOOLEAN_WORDS = "^([yY]([eE][sS])?|[nN][oO]?|[oO]([nN]|[fF][fF])|[tT]([rR][uU][eE])?|[fF]([aA][lL][sS][eE])?|[01])$"


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Schema:
        """A key that has a default may be left blank."""
        inner = self.generate_inner(schema["schema"])
        options = [option for option in inner.get("anyOf", [inner]) if option != {"type": "null"}]
        default = schema.get("default")
        stated = {"default": default} if isinstance(default, str | int) else {}
        return {"anyOf": [*options, {"type": "null"}], **stated}

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: Any) -> Schema:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": _DIGITS}

    def bool_schema(self, schema: Any) -> Schema:
        return {"type": ["boolean", "string", "integer"], "pattern": _BOOLEAN_WORDS, "minimum": 0, "maximum": 1}


def config_schema() -> Schema:
    schema = PipelineSection.model_json_schema(schema_generator=_Generator, ref_template="#/definitions/{model}")
    definitions = schema.pop("$defs")
    del schema["required"]  # `tables` can stand for them
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A rowgate pipeline"}
    return head | schema | head | {"definitions": definitions}


def schema_text() -> str:
    return json.dumps(config_schema(), indent=2) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
