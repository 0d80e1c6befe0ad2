"""Making a run's plan from its config, its request and what the target has loaded before."""

from __future__ import annotations

import dataclasses
import re
from datetime import datetime
from fnmatch import fnmatchcase

from msgspec.structs import replace

from rowgate.data.values import to_json
from rowgate.databases import TableSchema, Target, open_source
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.pipeline.tied_masks import tied_columns
from rowgate.engine.planning.append_history import without_unchecked
from rowgate.engine.planning.dropped_tables import dropped_table_notes
from rowgate.engine.planning.extent import extent_of
from rowgate.engine.planning.file_choice.appending import AppendingChoice
from rowgate.engine.planning.file_choice.overwriting import OverwritingChoice
from rowgate.engine.planning.fingerprints import digest, logic_of, mapping_of, scope_of
from rowgate.engine.planning.held_tables import HeldTables
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Plan, TablePlan
from rowgate.engine.ranges import cursor
from rowgate.engine.ranges.request import Request
from rowgate.engine.ranges.window import WINDOW_NAMES, Window, resolve, text_of, whole_intervals
from rowgate.errors import ConfigError, RowgateError
from rowgate.files.listing import Inbox


def make_plan(pipeline: Pipeline, request: Request) -> Plan:
    pipeline.discover()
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
        found=pipeline.found,
    )
    if (request.start or request.end) and not any(one.is_windowed or one.source.cursor for one in pipeline.tables):
        raise ConfigError("`from` and `to` need a source.cursor, or a query or a path that uses window_start.")
    if request.rejects and (request.file or request.full or request.start or request.end or request.again):
        raise ConfigError("--rejects reads no source, so it goes without --file, --from, --to, --full and --again.")
    readers = _readers_of(request.file, pipeline)
    idle = dataclasses.replace(request, file=None, rejects=True)
    outlines = {one: _outline(one, request if one in readers else idle, pipeline.started) for one in pipeline.tables}
    tables, held = {table.name: plan for table, plan in outlines.items()}, HeldTables(pipeline, {})
    with pipeline.open_target() as target:
        run = replace(run, tied_masks=tied_columns(pipeline.tables, target))
        pipeline.mask_also(run.tied_masks)
        for table, plan in outlines.items():
            with held.trying(table):
                table.check_readable()
                tables[table.name] = _plan_table(table, request, run, plan, target)
        notes = tuple(dropped_table_notes(pipeline, target)) if pipeline.found else ()
    return replace(run, tables=tables, notes=notes, held=held.reasons)


def window_of(request: Request, pipeline: Pipeline) -> Window | None:
    """The window that a run is to read, as far as that is known before any database is asked."""
    plans = (_outline(table, request, pipeline.started) for table in pipeline.tables if not request.file)
    return next((Window.parse(*plan.window) for plan in plans if plan.kind == "window"), None)


def split(pipeline: Pipeline, plan: Plan) -> Plan:
    """Return the plan with each query cut into its partitions."""
    tables, held = dict(plan.tables), HeldTables(pipeline, plan.held)
    for table in held.others:
        with held.trying(table):
            tables[table.name] = _split(table, tables[table.name])
    return replace(plan, tables=tables, held=held.reasons)


def _readers_of(file: str | None, pipeline: Pipeline) -> list[Table]:
    """The tables that read the requested file, or all if there is none. The others only retry their open rows."""
    tables = pipeline.tables
    if not file or len(tables) == 1 or _holds_corrections(tables[0].inbox, file):
        return tables
    patterns = {table: re.sub(r"\{.*?\}", "*", table.source.file) for table in tables if table.source.file}
    name = file.rpartition("/")[2]
    matching = [table for table, pattern in patterns.items() if fnmatchcase(name, pattern.rpartition("/")[2])]
    if len(matching) != 1 and len(patterns) != 1:
        raise ConfigError(
            f"{file}: its name does not say which of the tables it is for. Name it as one source.file does."
        )
    return matching or list(patterns)


def _outline(table: Table, request: Request, started: datetime) -> TablePlan:
    """The part of a table's plan that follows from the config and the request alone."""
    settings, source = table.config.pipeline, table.source
    window = None
    if not (request.file or request.rejects):
        window = resolve(request, settings, started, is_windowed=table.is_windowed, has_cursor=bool(source.cursor))
    is_stated = bool(request.start or request.end) or request.trigger == "backfill"
    plan = TablePlan(
        params=to_json(table.params),
        scope=scope_of(table),
        kind="plain",
        mapping=mapping_of(table),
        key=table.steps.fingerprint(table.load.key) if table.load.key else "",
        window=(window or Window()).texts,
        allow_deletes=request.allow_deletes,
        is_one_file=bool(request.file),
        is_partial=bool(is_stated or request.file or (window and table.is_windowed and not request.full)),
    )
    if request.rejects or (request.file and _holds_corrections(table.inbox, request.file)):
        return replace(plan, kind="resend", pieces=(), has_files=True, tries_all=request.rejects)
    if request.file and source.query:
        raise ConfigError(
            f"{request.file}: this pipeline reads a database, so `file` takes only its corrected rejected.xlsx."
        )
    if request.full:
        return replace(plan, kind="full")
    if source.cursor and not is_stated:
        return replace(plan, kind="cursor")
    if window and table.load.by and not source.cursor and (whole := whole_intervals(window, settings)) != window:
        note = f"Half an interval could replace a whole group, so this run read {whole}."
        return replace(plan, kind="window", window=whole.texts, notes=(note,))
    return replace(plan, kind="window") if window else plan


def _plan_table(table: Table, request: Request, run: Plan, plan: TablePlan, target: Target) -> TablePlan:
    """Complete an outline with what the table's earlier loads say."""
    history = LoadHistory(target, table, run)
    plan = replace(plan, position=history.ledger.next_position(), rests_on_loads=bool(history.find(limit=1)))
    plan = replace(plan, row_key=table.load.row_key or _conflict_key(table, history.ledger.table_schema))
    if plan.kind == "resend":
        return plan
    takes_over = request.full and request.allow_deletes
    if table.policy.follows_all_deletes and not takes_over and (other := history.other_loader({table.ledger_name})):
        raise RowgateError(
            f"{other} has loaded {table.target_name} too, and `deletes` would remove its rows. Give load a `by` "
            "with the columns that show which pipeline loaded a row. Or, if those rows may go, run once with --full "
            "and --allow-deletes, giving the most rows that may be deleted."
        )
    if table.source.cursor and table.found and table.found.query == table.source.query:
        plan = replace(plan, columns=digest(sorted(table.found.columns or ())))
    elif table.source.cursor and table.lineage.passes_source_columns:
        with open_source(table.source_connection()) as source:
            plan = replace(plan, columns=digest(sorted(source.describe(plan.query(table)))))
    reason = history.reason_to_start_over(plan) if table.policy.is_idempotent or history.is_lost else None
    plan = replace(
        plan, notes=plan.notes + _notes(table, plan, history, reason), least_rows=_least_rows(table, plan, history)
    )
    if table.source.file:
        deliveries = OverwritingChoice if table.policy.is_idempotent else AppendingChoice
        plan = deliveries(table, request, plan, history, bool(reason)).plan()
    elif table.source.cursor:
        return _from_cursor(table, plan, history, bool(reason))
    return plan if table.policy.is_idempotent else without_unchecked(table, run, plan, history)


def _conflict_key(table: Table, schema: TableSchema | None) -> tuple[str, ...]:
    """The fields that fill the one unique key of the table, where load.query is an upsert."""
    if not (table.statement and table.policy.is_idempotent and schema):
        return ()
    columns = table.statement.columns([stored.name for stored in schema.columns])
    fields = {columns[token.start].lower(): token.name for token in table.statement.tokens if token.start in columns}
    keys = [[fields.get(name.lower(), "") for name in sorted(key)] for key in schema.unique_keys]
    keys = [key for key in keys if all(name and name not in (*table.params, *WINDOW_NAMES) for name in key)]
    return tuple(keys[0]) if len(keys) == 1 else ()


def _from_cursor(table: Table, plan: TablePlan, history: LoadHistory, starts_over: bool) -> TablePlan:
    saved = None if starts_over else history.cursor_to_read_from()
    plan = replace(plan, cursor_seen=None if starts_over else text_of(history.cursor))
    if plan.kind != "cursor":
        return plan
    resumed = None if saved is None else cursor.look_back(saved, table.source)
    return replace(plan, cursor_from=text_of(cursor.furthest(table.cursor_start, resumed)))


def _least_rows(table: Table, plan: TablePlan, history: LoadHistory) -> int:
    least, last = table.source.min_rows, history.last_in_scope
    if not least.is_share:
        return int(least.amount)
    return 0 if not last or (table.source.cursor and plan.kind != "full") else least.of(last.details.whole_rows or 0)


def _notes(table: Table, plan: TablePlan, history: LoadHistory, reason: str | None) -> tuple[str, ...]:
    if table.policy.follows_deletes and plan.is_partial:
        return ("A window, a backfill or a single file cannot say which rows are gone, so none was deleted.",)
    file = table.source.file
    takes_new_files = file is not None and table.inbox.is_pattern(file) and not table.policy.replaces_table
    if not (plan.kind == "cursor" or (takes_new_files and plan.kind == "plain")):
        return ()
    if reason:
        return (f"{reason}, so this run started from the beginning.",)
    if history.last_in_scope and history.last_in_scope.logic != logic_of(table):
        return ("The rules changed. Rows that loaded before are as they were: a --full run checks them again.",)
    return ()


def _split(table: Table, plan: TablePlan) -> TablePlan:
    """Cut a single query into ranges of its partition column. Files and windows are shared out whole instead."""
    partitions, count = table.source.partitions, table.config.pipeline.parts
    if not (partitions and partitions.column) or len(plan.pieces) != 1 or plan.kind == "resend":
        return plan
    with open_source(table.source_connection()) as source:
        query = plan.query(table, plan.pieces[0])
        type = source.describe(query).get(partitions.column)
        if type is None or not (type.is_number or type.name == "unknown"):
            raise RowgateError(f'source.partitions: the query has no integer column "{partitions.column}".')
        extent = extent_of(table, plan)
        low, high = source.extremes(query, partitions.column, ranges := extent.ranges()) or (0, 0)
        if extent.restore_range and not any(
            cursor.has_current_value(rows, ranges[0], table.started, query.zone) for rows in source.read(query, ranges)
        ):
            return plan  # the source has gone back, which only a reader of the whole query can follow
    return replace(plan, cuts=tuple(low + (high + 1 - low) * n // count for n in range(1, count)))


def _holds_corrections(inbox: Inbox, name: str) -> bool:
    if not name.lower().endswith(".xlsx"):
        return False
    from rowgate.quarantine.workbook.returned import is_corrections

    with inbox.open(name) as stream:
        return is_corrections(stream)
