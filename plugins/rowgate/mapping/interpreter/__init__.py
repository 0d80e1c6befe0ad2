"""JSONata and JSONPath as their libraries define them, one row at a time.

`workers.py` runs this package as a program. It imports nothing else of rowgate, so that it starts quickly.
"""

from rowgate.mapping.interpreter.expressions import CELL_NUMBER
from rowgate.mapping.interpreter.paths import parse_path, path_nodes

__all__ = ["CELL_NUMBER", "parse_path", "path_nodes"]
