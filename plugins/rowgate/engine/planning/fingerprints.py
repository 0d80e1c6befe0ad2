"""Short digests of a table's config, by which the ledger tells what has changed since an earlier load."""

import hashlib
import re
from collections.abc import Mapping
from itertools import chain, combinations
from typing import Any

from rowgate.data.values import to_json
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.pipeline.table import Table

_MOST_PARAMS = 12  # whose subsets are tried


def digest(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:12]


def scope_of(table: Table) -> str:
    """`<digest of the source>:<digest of the params>`. Each scope has its own cursor and its own loaded files."""
    source, zone = table.source, table.config.pipeline.timezone
    cursor = source.cursor and (source.cursor, zone)  # in another zone, it would stand elsewhere
    read = digest(source.connection, source.database, _one_line(source.query), cursor, source.file)
    return f"{read}:{digest(sorted(table.params.items()))}"


def logic_of(table: Table) -> str:
    """A digest of the rules, the mapping and `skip_if`, as the config states them."""
    parts: Any = {"validation": {"rules", "others"}, "map": True, "source": {"skip_if"}}
    return digest(table.section.model_dump(include=parts, exclude_defaults=True))


def mapping_of(table: Table) -> str:
    """A digest of how the loaded values are made, and of which go to child tables."""
    made, load = table.steps.fingerprint(None), table.load
    children = {name: (child.field, load.link_of(name)) for name, child in sorted(load.children.items())}
    return digest(made, children) if children else made


def origin_of(table: Table) -> str:
    """A digest of the database and the query. It stays the same when the config is moved."""
    source = table.source
    database = source.database and str(table.source_connection().path.resolve())
    return digest(source.connection, database, _one_line(source.query)) if source.query else ""


def params_of(table: Table) -> dict[str, str]:
    """A digest of the value of each param that the config uses."""
    config = " ".join([table.config.text, *table.config.overrides])
    return {
        name: digest(value) for name, value in table.params.items() if re.search(rf"[:$]{re.escape(name)}\b", config)
    }


def has_same_params(table: Table, record: LoadRecord) -> bool:
    """Whether a load had today's param values. A param that has been added since does not count."""
    if (theirs := record.details.params) is not None:
        return all(theirs.get(name, value) == value for name, value in params_of(table).items())
    return record.scope.partition(":")[2] in _digests_of_subsets(table.params)  # all that format 1 kept


def _digests_of_subsets(params: Mapping[str, Any]) -> set[str]:
    pairs = sorted(params.items())
    sizes = range(len(pairs) + 1) if len(pairs) <= _MOST_PARAMS else [len(pairs) - 1, len(pairs)]
    return {digest(list(some)) for some in chain.from_iterable(combinations(pairs, size) for size in sizes)}


def _one_line(query: str | None) -> str:
    return " ".join((query or "").split())
