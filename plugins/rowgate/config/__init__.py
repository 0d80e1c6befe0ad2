"""YAML to a typed, frozen Pipeline."""

from rowgate.config.document import Document, Place
from rowgate.config.loader import Config, find_configs, locate

__all__ = ["Config", "Document", "Place", "find_configs", "locate"]
