"""Making a run's plan from its config, its request and what the target has loaded before."""

from __future__ import annotations

import hashlib
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from rowgate import storage
from rowgate.data.values import to_json
from rowgate.databases import Target, open_source
from rowgate.databases.ledger import FileMark, Ledger, Record
from rowgate.engine import cursor
from rowgate.engine.earlier import EarlierLoads, repeat_note
from rowgate.engine.pipeline import Pipeline
from rowgate.engine.plan import Plan, TablePlan
from rowgate.engine.request import Request
from rowgate.engine.table import Table
from rowgate.engine.window import Window, dated_paths, resolve, text_of
from rowgate.errors import ConfigError, RowgateError
from rowgate.files.listing import Inbox


def make_plan(pipeline: Pipeline, request: Request) -> tuple[Plan, Record | None]:
    """The plan, and the earlier load of this same run if there is nothing to add to it."""
    config = pipeline.config
    run = Plan(
        config_path=str(config.path),
        config_text=config.text,
        overrides=config.overrides,
        run_id=request.run_id,
        trigger=request.trigger,
        started=pipeline.started,
        again=request.again,
        params=to_json(pipeline.params),
    )
    outlines = {table: _outline(table, request, pipeline.started) for table in pipeline.tables}
    with pipeline.open_target() as target:
        plans = {table.name: _plan_table(table, request, run, plan, target) for table, plan in outlines.items()}
    earlier = [record for _, record in plans.values()]
    return replace(run, tables={name: plan for name, (plan, _) in plans.items()}), earlier[0] if all(earlier) else None


def split(pipeline: Pipeline, plan: Plan) -> Plan:
    """The plan with each query's range cut into its partitions."""
    return replace(plan, tables={table.name: _split(table, plan.tables[table.name]) for table in pipeline.tables})


def _plan_table(
    table: Table, request: Request, run: Plan, plan: TablePlan, target: Target
) -> tuple[TablePlan, Record | None]:
    records = Ledger(target, table.config.name, table.name).records()
    history = EarlierLoads(records if not table.name or target.shape(table.name) else [], run, plan)
    plan = replace(plan, loads_seen=len(history.loads), cursor_seen=text_of(history.cursor))
    plan = replace(plan, notes=tuple(_notes(table, plan, history, had_loads=bool(records))))

    if plan.kind == "resend":
        return replace(plan, files=(_mark(table.inbox, str(request.file), hashed=False),)), None
    may_double = not (table.mode.may_repeat or request.again)
    if may_double and plan.kind == "full":
        history.refuse_full()
    if table.source.file:
        return _plan_files(table, request, plan, history)
    if may_double and (earlier := history.same_rows()):
        plan = replace(plan, is_repeat=True, notes=(repeat_note(earlier),))
        return plan, earlier if earlier.run_id == request.run_id else None
    if plan.kind == "cursor" and (start := history.cursor_to_read_from()) is not None:
        plan = replace(plan, cursor_from=text_of(cursor.look_back(start, table.source)))
    return plan, None


def _split(table: Table, plan: TablePlan) -> TablePlan:
    partitions = table.source.partitions
    if not (partitions and partitions.column) or plan.is_repeat or plan.kind == "resend":
        return plan
    with open_source(table.source_connection()) as source:
        query = plan.query(table)
        type = source.describe(query).get(partitions.column)
        if type is None or not (type.is_number or type.name == "unknown"):
            raise RowgateError(f'source.partitions: the query has no integer column "{partitions.column}".')
        low, high = source.extremes(query, partitions.column, plan.ranges(table)) or (0, 0)
    return replace(plan, cuts=tuple(low + (high + 1 - low) * n // partitions.count for n in range(1, partitions.count)))


def _outline(table: Table, request: Request, started: datetime) -> TablePlan:
    settings, source = table.config.pipeline, table.source
    params = request.values(settings.params)
    window = None if request.file else resolve(request, settings, started, is_windowed=table.is_windowed)
    is_stated = bool(request.start or request.end) or request.trigger == "backfill"
    plan = TablePlan(
        params=to_json(params),
        scope=_scope_of(table, params),
        logic=_logic_of(table),
        kind="plain",
        window=(window or Window()).texts,
    )
    if request.file and _holds_corrections(table.inbox, request.file):
        return replace(plan, kind="resend")
    if request.file and source.query:
        raise ConfigError(
            f"{request.file}: this pipeline reads a database, so `file` takes only its corrected rejected.xlsx."
        )
    if request.full:
        return replace(plan, kind="full")
    if source.cursor and not is_stated:
        return replace(plan, kind="cursor")
    return replace(plan, kind="window") if window else plan


def _digest(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:12]


def _scope_of(table: Table, params: dict[str, Any]) -> str:
    """`<the source>:<the params>`. A cursor and a list of loaded files belong to one scope."""
    source, zone = table.source, table.config.pipeline.timezone
    query = " ".join((source.query or "").split())
    cursor = source.cursor and (source.cursor, zone)  # in another zone, it would stand elsewhere
    return (
        f"{_digest(source.connection, source.database, query, cursor, source.file)}:{_digest(sorted(params.items()))}"
    )


def _logic_of(table: Table) -> str:
    parts: Any = {"validation": {"rules", "others"}, "map": True, "source": {"skip_if"}}
    return _digest(table.section.model_dump(include=parts, exclude_defaults=True))


def _holds_corrections(inbox: Inbox, name: str) -> bool:
    if not name.lower().endswith(".xlsx"):
        return False
    from rowgate.report.corrections import is_corrections

    inbox.version(name)
    with storage.explained(name), inbox.path(name).open("rb") as stream:
        return is_corrections(stream)


def _notes(table: Table, plan: TablePlan, history: EarlierLoads, *, had_loads: bool) -> list[str]:
    file = table.source.file
    takes_new_files = file is not None and table.inbox.is_pattern(file) and not table.mode.replaces_table
    if not (plan.kind == "cursor" or (takes_new_files and plan.kind == "plain")) or not had_loads:
        return []
    if not history.loads:
        return [f"The table {table.name} was missing, so this run started from the beginning."]
    if not history.in_scope:
        same_source = any(load.scope.partition(":")[0] == plan.scope.partition(":")[0] for load in history.loads)
        source = "The pattern is new" if file else "The query is new, or its cursor or time zone is"
        cause = "These param values are new" if same_source else source
        return [f"{cause}, so this run started from the beginning."]
    if history.in_scope[-1].logic != plan.logic:
        return ["The rules or the mapping changed. Rows read before are as they were: a --full run brings them in."]
    return []


def _plan_files(
    table: Table, request: Request, plan: TablePlan, history: EarlierLoads
) -> tuple[TablePlan, Record | None]:
    inbox, stated = table.inbox, str(table.source.file)
    window = Window.parse(*plan.window) if plan.kind == "window" else None
    locations = [request.file] if request.file else dated_paths(stated, window, table.config.pipeline)
    is_pattern = not request.file and any(map(inbox.is_pattern, locations))
    names = [name for one in locations for name in (inbox.matching(one) if is_pattern else [inbox.name(one)])]
    notes = [] if names else [f"No file matches {', '.join(locations)}."]

    adds_rows = not table.mode.may_repeat
    is_recorded = (adds_rows or inbox.is_pattern(stated)) and not table.mode.replaces_table
    reads_all = plan.kind == "full" or not is_recorded or (not is_pattern and (request.again or not adds_rows))
    loaded = {} if reads_all else history.files(appended=adds_rows)
    # A file that was renamed or moved keeps its size, time and content.
    by_version = {replace(old, name=""): load for load, old in loaded.values()} if adds_rows else {}
    marks, repeated = [], []
    for name in dict.fromkeys(names):
        earlier, old = loaded.get(name, (None, None))
        is_untouched = old is not None and (old.size, old.modified) == inbox.version(name)
        mark = old if old and is_untouched else _mark(inbox, name, hashed=is_recorded)
        if earlier and old and mark.digest == old.digest:
            repeated.append(earlier)
        elif twin := by_version.get(replace(mark, name="")):
            repeated.append(twin)
        elif earlier and adds_rows and not request.again:
            raise RowgateError(
                f"{name} has changed since the run {earlier.run_id} appended it, so some of its rows would double. "
                "Put the new rows in a new file, or give --again to append all of it."
            )
        else:
            marks.append(mark)
    if repeated and not marks:
        notes.append("No file is new or changed." if is_pattern else repeat_note(repeated[0]))
    plan = replace(
        plan, files=tuple(marks), notes=(*plan.notes, *notes), is_repeat=bool(repeated) and not marks and not is_pattern
    )
    return plan, None if marks else next((load for load in repeated if load.run_id == request.run_id), None)


def _mark(inbox: Inbox, name: str, *, hashed: bool) -> FileMark:
    return FileMark(name, *inbox.version(name), inbox.digest(name) if hashed else "")
