"""The keys that say how to read a file."""

import codecs
from typing import Any, Literal

from pydantic import Field, field_validator

from rowgate.config.section import Names, Section

_LONGEST_DELIMITER = 10


class FileOptions(Section):
    """How to read a file."""

    format: Literal["csv", "tsv", "json", "ndjson", "xml", "xlsx", "parquet"] | None = Field(
        None, description="By default, what the file's extension says."
    )
    delimiter: str | None = Field(None, description="CSV: by default, what the header line uses.")
    quote: str | None = Field(None, description='CSV: the character around cells, or `none`. By default ".')
    escape: Literal["backslash"] | None = Field(
        None, description="CSV: `backslash` for the escapes of a database dump."
    )
    encoding: str = Field("utf-8", description="The encoding of a text file with no byte-order mark, such as cp1252.")
    nulls: Names = Field((), description="The cells that mean no value, such as NA.")
    aliases: dict[str, Names] = Field({}, description="For a column, the other headers that it may have.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark in cells.")
    trim: bool = Field(True, description="Whether to trim the space around a cell.")
    columns: Names | None = Field(None, description="The column names of a file that has no header.")
    root: str | None = Field(None, description="JSON and XML: the JSONPath of the records.")
    sheet: str | None = Field(None, description="xlsx: the name of the sheet.")
    members: str | None = Field(None, description="zip: a pattern for the files to read. By default, every data file.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f'unknown encoding "{name}". Common ones are utf-8, cp1252 and utf-16') from None
        return codecs.lookup(name).name

    @field_validator("delimiter")
    @classmethod
    def _plain_delimiter(cls, delimiter: str) -> str:
        delimiter = "\t" if delimiter == "tab" else delimiter.replace("\\t", "\t")
        if not 0 < len(delimiter) <= _LONGEST_DELIMITER or set(delimiter) & set('"\r\n'):
            raise ValueError('write what stands between two cells, such as ";", "\\t" or "||"')
        return delimiter

    @field_validator("quote")
    @classmethod
    def _quote_mark(cls, quote: str) -> str:
        if quote not in ("none", '"', "'"):
            raise ValueError("""write none, '"' or "'\"""")
        return quote

    @field_validator("nulls", mode="before")
    @classmethod
    def _null_as_a_word(cls, markers: Any) -> Any:
        """YAML reads a bare `null` as no value, and in this list it can only mean the word."""
        return ["null" if marker is None else marker for marker in markers] if isinstance(markers, list) else markers

    @field_validator("aliases")
    @classmethod
    def _one_meaning_each(cls, aliases: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        meanings = {name: name for name in aliases}
        for name, others in aliases.items():
            for other in others:
                if meanings.setdefault(other, name) != name:
                    raise ValueError(f'"{other}" stands for both "{meanings[other]}" and "{name}". Keep one')
        return {name: tuple(other for other in others if other != name) for name, others in aliases.items()}
