"""Rule sets: rename fields, check their values and say why a row is refused."""

from rowgate.rules.validator import Validator

__all__ = ["Validator"]
