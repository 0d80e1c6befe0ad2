"""The Markdown that the UI shows as a DAG's docs. A config's text is quoted or escaped, so it stays text."""

import re
import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rowgate.authoring.check import check_pipeline
from rowgate.config.language import Rules
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.pipeline.table_list import EVERY_OTHER
from rowgate.errors import ConfigError


def describe(pipeline: Pipeline) -> str:
    if not pipeline.settings.has_many_tables:
        return _table(pipeline.tables[0])
    source, load, parts = pipeline.settings.source, pipeline.tables[0].load, []
    if source.tables:
        but = f", but for {', '.join(map(_code, source.excepted))}," if source.excepted else ""
        origin, target = (_code(one.connection or str(one.database)) for one in (source, load))
        parts.append(f"Copies the tables {', '.join(map(_code, source.tables))}{but} from {origin} to {target}.")
    for table in pipeline.tables:
        if table.name != EVERY_OTHER:
            text = "\n".join(_rules(table.section.validation.rules, "")) if table.found else _table(table)
            parts += [f"## {_code(table.name)}", text] if text else []
    return "\n\n".join(parts)


def _table(table: Table) -> str:
    source, load, validation = table.source, table.load, table.section.validation
    lines = ["### Source", ""]
    if source.query:
        cursor = f", changes by {_code(source.cursor)}" if source.cursor else ""
        lines += [f"{_code(source.connection or str(source.database))}{cursor}", "", _block(source.query, "sql")]
    else:
        lines += [_code(str(source.file))]
    if rules := list(_rules(validation.rules, "")):
        lines += ["", "### Rules", "", *rules]
    if validation.max_rejected:
        lines += ["", f"The run fails if more than {validation.max_rejected} of the rows are rejected."]
    lines += ["", "### Target", ""]
    database = _code(load.connection or str(load.database))
    if load.query:
        lines += [database, "", _block(load.query, "sql")]
    else:
        key = f" by {', '.join(map(_code, load.by or load.key))}" if load.by or load.key else ""
        lines += [f"{_code(str(load.table))} in {database}: {load.mode}{key}"]
    return "\n".join(lines)


def all_problems(path: Path, first: ConfigError) -> list[str]:
    """Compiling stops at the first layer of mistakes, and `rowgate check` goes on."""
    with suppress(Exception):  # looking for more must not cost the other DAGs of the file
        return check_pipeline(str(path)).problems or str(first).split("\n")
    return str(first).split("\n")


def describe_problems(problems: Sequence[str]) -> str:
    """As a list of plain text, which the UI wraps. It would cut a block of code off at the right."""
    listed = (f"{number}. {_plain(problem)}" for number, problem in enumerate(problems, 1))
    return "\n".join(
        ["### This pipeline's config is broken", "", "It is not scheduled until it is mended.", "", *listed]
    )


def _rules(rules: Rules, prefix: str) -> Iterator[str]:
    for name, field in rules.items():
        stated = [field.rule] if isinstance(field.rule, str) else list(field.rule)
        stated += [field.check] if field.check else []
        yield f"- {_code(prefix + name)}: {', '.join(map(_code, stated)) or 'any value'}"
        yield from _rules(field.mapping or {}, f"{prefix}{name}.")


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _plain(text: str) -> str:
    return re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", " ".join(text.split()))


def _code(text: str) -> str:
    return f"{_fence(text, 1)} {' '.join(text.split())} {_fence(text, 1)}"


def _block(text: str, language: str = "") -> str:
    return f"{_fence(text, 3)}{language}\n{text.strip()}\n{_fence(text, 3)}"
