"""The `validate` and `map` sections."""

from typing import Literal

from pydantic import Field

from rowgate.config.amounts import CountOrShare
from rowgate.config.language import Mapping, Rules, Transformer
from rowgate.config.section import Section


class ValidateSection(Section):
    rules: Rules = Field({}, description="Each output field, with where it is read and its rules.")
    others: Literal["drop", "pass"] = Field("drop", description="What becomes of the columns that have no rule.")
    transformers: dict[str, Transformer] = Field({}, description="Transformers that the rules use, beside map's.")
    max_rejected: CountOrShare | None = Field(
        None, description="A count or a share, over all steps. 0 fails on any bad row."
    )


class MapSection(Section):
    mapping: Mapping = Field(min_length=1, description="Each output field, and how it is made.")
    transformers: dict[str, Transformer] = Field({}, description="Transformers that the mapping uses by name.")
    others: Literal["drop", "pass"] = Field(
        "drop", description="What becomes of the fields that the mapping neither writes nor renames."
    )
