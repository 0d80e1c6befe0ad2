"""The shape of rule sets and mappings, which pipelines and pipe commands share."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rowgate.config.section import AnyValue, Names, Section, shorthand


class RuleField(Section):
    path: str | None = Field(None, description="JSONPath of the value. By default, the field of the same name.")
    rule: str | tuple[str, ...] = Field((), description="Rules joined by |, or a list of them.")
    warn: str | tuple[str, ...] = Field((), description="Rules that are reported and counted, but let the row load.")
    nulls: Names = Field((), description="Texts that mean no value in this field, such as NA.")
    transformer: str | None = Field(None, description="Transformers, joined by |, that clean the value first.")
    check: str | None = Field(None, description="A JSONata test over the record.")
    message: str | dict[str, str] | None = Field(None, description="Your own wording, for the field or by rule.")
    type: Literal["array", "object"] | None = Field(None, description="`array` applies `mapping` to each element.")
    mapping: Rules | None = Field(None, description="Rules for the fields of a nested object.")


Rules = dict[str, Annotated[RuleField, shorthand("rule", RuleField | str | list[str] | None)]]


class MapField(Section):
    path: str | None = Field(None, description="JSONPath of the value.")
    expr: str | None = Field(None, description="A JSONata expression.")
    text: str | None = Field(None, description='A template, such as "$.first $.last".')
    transformer: str | None = Field(None, description="Transformers joined by |.")
    lookup: str | None = Field(None, description="A lookup and its column, as products.price. The value is the key.")
    type: str | None = Field(None, description="number, boolean, string, object, array or decimal(12,2).")
    default: AnyValue = Field(None, description="Fills a missing, null or empty value.")
    mapping: Mapping | None = Field(None, description="The fields of a nested object, or of each element of a list.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        origins = sum(origin is not None for origin in (self.path, self.expr, self.text))
        if origins > 1 or not (origins or self.mapping or self.default is not None):
            raise ValueError("give one of `path`, `expr` and `text`")
        return self


Mapping = dict[str, Annotated[MapField, shorthand("path", MapField | str)]]


class Transformer(Section):
    type: Literal["date", "replace", "remove", "hash", "trim", "lowercase", "uppercase", "default"]
    pattern: str | None = Field(None, description="date: how the value is written, in Moment's tokens.")
    format: str | None = Field(None, description="date: how to write it, in Moment's tokens.")
    replace: dict[str, AnyValue] | None = Field(None, description="replace: each value and what it becomes.")
    default_value: AnyValue = Field(None, alias="defaultValue", description="replace: what other values become.")
    list: Names | None = Field(None, description="remove: the texts to take out.")
    key_env: str | None = Field(None, description="hash: the environment variable that holds the key.")
