"""Making a run's plan from its config, its request and what the target has loaded before."""

from __future__ import annotations

from datetime import datetime

from msgspec.structs import replace

from rowgate import storage
from rowgate.data.values import to_json
from rowgate.databases import open_source, open_target
from rowgate.databases.ledger import FileMark, Ledger, Record
from rowgate.engine import cursor
from rowgate.engine.earlier import History, repeat_note
from rowgate.engine.pipeline import Program
from rowgate.engine.plan import Plan, logic_of, scope_of
from rowgate.engine.request import Request
from rowgate.engine.window import Window, dated_paths, resolve, text_of
from rowgate.errors import ConfigError, RowgateError
from rowgate.files.listing import Inbox


def make_plan(program: Program, request: Request, started: datetime) -> tuple[Plan, Record | None]:
    """The plan, and the earlier load of this same run if there is nothing to add to it."""
    plan = _outline(program, request, started)
    with open_target(program.target_connection()) as target:
        records = Ledger(target, program.config.name, program.table or "").records()
        has_table = program.table is None or target.shape(program.table) is not None
    history = History(records if has_table else [], plan)
    plan = replace(plan, loads_seen=len(history.loads), cursor_seen=text_of(history.cursor))
    plan = replace(plan, notes=tuple(_notes(program, plan, history, had_loads=bool(records))))

    if plan.kind == "resend":
        return replace(plan, files=(_mark(inbox_of(program), str(request.file), hashed=False),)), None
    if program.adds_rows and plan.kind == "full" and not plan.again:
        history.refuse_full()
    if program.pipeline.source.file:
        return _plan_files(program, request, plan, history)
    if program.adds_rows and not plan.again and (earlier := history.same_rows()):
        plan = replace(plan, is_repeat=True, notes=(repeat_note(earlier),))
        return plan, earlier if earlier.run_id == plan.run_id else None
    if plan.kind == "cursor" and (start := history.cursor_to_read_from()) is not None:
        plan = replace(plan, cursor_from=text_of(cursor.look_back(start, program.pipeline.source)))
    return plan, None


def split(program: Program, plan: Plan) -> Plan:
    """The plan with a query's range cut into its partitions."""
    partitions = program.pipeline.source.partitions
    if not (partitions and partitions.column) or plan.is_repeat or plan.kind == "resend":
        return plan
    with open_source(program.source_connection()) as source:
        query = plan.query(program.config)
        type = source.describe(query).get(partitions.column)
        if type is None or not (type.is_number or type.name == "unknown"):
            raise RowgateError(f'source.partitions: the query has no integer column "{partitions.column}".')
        low, high = source.extremes(query, partitions.column, plan.ranges(program.config)) or (0, 0)
    return replace(plan, cuts=tuple(low + (high + 1 - low) * n // partitions.count for n in range(1, partitions.count)))


def inbox_of(program: Program) -> Inbox:
    source = program.pipeline.source
    return Inbox(program.config.folder, source.connection if source.file else None)


def _outline(program: Program, request: Request, started: datetime) -> Plan:
    config, source = program.config, program.pipeline.source
    params = request.values(program.pipeline.params)
    window = None if request.file else resolve(request, program.pipeline, started, is_windowed=program.is_windowed)
    is_stated = bool(request.start or request.end) or request.trigger == "backfill"
    plan = Plan(
        config_path=str(config.path),
        config_text=config.text,
        overrides=config.overrides,
        run_id=request.run_id,
        trigger=request.trigger,
        started=started,
        again=request.again,
        params=to_json(params),
        scope=scope_of(config, params),
        logic=logic_of(config),
        kind="plain",
        window=(window or Window()).texts,
    )
    if request.file and _holds_corrections(inbox_of(program), request.file):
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


def _holds_corrections(inbox: Inbox, name: str) -> bool:
    if not name.lower().endswith(".xlsx"):
        return False
    from rowgate.report.corrections import is_corrections

    inbox.version(name)
    with storage.explained(name), inbox.path(name).open("rb") as stream:
        return is_corrections(stream)


def _notes(program: Program, plan: Plan, history: History, *, had_loads: bool) -> list[str]:
    file = program.pipeline.source.file
    takes_new_files = file is not None and inbox_of(program).is_pattern(file) and not program.replaces_table
    if not (plan.kind == "cursor" or (takes_new_files and plan.kind == "plain")) or not had_loads:
        return []
    if not history.loads:
        return [f"The table {program.table} was missing, so this run started from the beginning."]
    if not history.in_scope:
        same_source = any(load.scope.partition(":")[0] == plan.scope.partition(":")[0] for load in history.loads)
        source = "The pattern is new" if file else "The query is new, or its cursor or time zone is"
        cause = "These param values are new" if same_source else source
        return [f"{cause}, so this run started from the beginning."]
    if history.in_scope[-1].logic != plan.logic:
        return ["The rules or the mapping changed. Rows read before are as they were: a --full run brings them in."]
    return []


def _plan_files(program: Program, request: Request, plan: Plan, history: History) -> tuple[Plan, Record | None]:
    inbox, stated = inbox_of(program), str(program.pipeline.source.file)
    window = Window.parse(*plan.window) if plan.kind == "window" else None
    locations = [request.file] if request.file else dated_paths(stated, window, program.pipeline)
    is_pattern = not request.file and any(map(inbox.is_pattern, locations))
    names = [name for one in locations for name in (inbox.matching(one) if is_pattern else [inbox.name(one)])]
    notes = [] if names else [f"No file matches {', '.join(locations)}."]

    is_recorded = (program.adds_rows or inbox.is_pattern(stated)) and not program.replaces_table
    reads_all = plan.kind == "full" or not is_recorded or (not is_pattern and (plan.again or not program.adds_rows))
    loaded = {} if reads_all else history.files(appended=program.adds_rows)
    # A file that was renamed or moved keeps its size, time and content.
    by_version = {replace(old, name=""): load for load, old in loaded.values()} if program.adds_rows else {}
    marks, repeated = [], []
    for name in dict.fromkeys(names):
        earlier, old = loaded.get(name, (None, None))
        is_untouched = old is not None and (old.size, old.modified) == inbox.version(name)
        mark = old if old and is_untouched else _mark(inbox, name, hashed=is_recorded)
        if earlier and old and mark.digest == old.digest:
            repeated.append(earlier)
        elif twin := by_version.get(replace(mark, name="")):
            repeated.append(twin)
        elif earlier and program.adds_rows and not plan.again:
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
    return plan, None if marks else next((load for load in repeated if load.run_id == plan.run_id), None)


def _mark(inbox: Inbox, name: str, *, hashed: bool) -> FileMark:
    return FileMark(name, *inbox.version(name), inbox.digest(name) if hashed else "")
