"""One DAG for each config."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import DAG, AssetAll, get_parsing_context

from rowgate.airflow import BROKEN_HEADING, BROKEN_TAG, TAG, operators
from rowgate.airflow.assets import assets_of, pipeline_asset
from rowgate.airflow.docs import all_problems, describe, describe_problems
from rowgate.airflow.form import form
from rowgate.airflow.placement import check_bundle
from rowgate.config import Config, find_configs
from rowgate.config.loader import pipeline_name
from rowgate.config.pipeline import PipelineSection
from rowgate.engine.pipeline.pipeline import Pipeline, dag_id_of
from rowgate.engine.ranges.window import PRESETS
from rowgate.errors import ConfigError

try:
    from airflow.sdk import AssetOrTimeSchedule, CronDataIntervalTimetable
except ImportError:  # before Airflow 3.2
    from airflow.timetables.assets import AssetOrTimeSchedule  # type: ignore[assignment]
    from airflow.timetables.interval import CronDataIntervalTimetable  # type: ignore[assignment]


def build_dags(folder: str | Path) -> dict[str, DAG]:
    """The DAG of each `<folder>/<name>/config.yaml`, by id. Put them in the DAG file's globals.

    A config that does not compile gives an unscheduled DAG that shows its error, and leaves the others alone.
    """
    if not Path(folder).is_dir():
        raise ConfigError(f"{folder}: no such folder. Create it, or name the folder of your configs in this DAG file.")
    only = get_parsing_context().dag_id  # set when a task parses the file, which needs just its own DAG
    paths = {dag_id_of(pipeline_name(path)): path for path in find_configs(Path(folder))}
    return {dag_id: _build(dag_id, path) for dag_id, path in paths.items() if only in (None, dag_id)}


def _build(dag_id: str, path: Path) -> DAG:
    try:
        compiled = Pipeline(Config.read(path))
        compiled.check_schedulable()
        check_bundle(compiled)
        dag = _pipeline_dag(compiled)
        dag.validate()  # type: ignore[no-untyped-call]
    except ConfigError as error:
        return _broken_dag(dag_id, path, all_problems(path, error))
    except Exception as error:  # what Airflow itself refuses
        return _broken_dag(dag_id, path, [f"{path.parent.name}/{path.name}: {error}"])
    return dag


def _pipeline_dag(compiled: Pipeline) -> DAG:
    pipeline, path = compiled.settings, compiled.config.path
    settings, zone, start = pipeline.airflow, pendulum.timezone(pipeline.timezone), pipeline.start_date
    catches_up = compiled.is_windowed and bool(pipeline.schedule)
    arguments = {
        "retries": settings.retries,
        "retry_delay": settings.retry_delay,
        "execution_timeout": settings.timeout,
        "owner": settings.owner,
        "pool": settings.pool,
        "queue": settings.queue,
    }
    dag = DAG(
        dag_id=compiled.name,
        description=pipeline.description,
        doc_md=describe(compiled),
        schedule=_schedule(pipeline),
        start_date=pendulum.instance(start or datetime(2020, 1, 1), tz=zone).in_timezone(zone),
        catchup=catches_up,
        max_active_runs=1,
        default_args={name: value for name, value in arguments.items() if value is not None},
        params=form(compiled),
        tags={TAG, *settings.tags},
        auto_register=False,
    )
    with dag:
        steps = _partitioned_steps(path) if pipeline.partitions else _steps(path)
        _load_and_report(steps, path, assets_of(compiled))
    return dag


def _schedule(pipeline: PipelineSection) -> Any:
    loads = AssetAll(*map(pipeline_asset, dict.fromkeys(pipeline.after))) if pipeline.after else None
    if not pipeline.schedule:
        return loads
    # A cron string alone would give intervals of no width.
    clock = CronDataIntervalTimetable(
        PRESETS.get(pipeline.schedule, pipeline.schedule), pendulum.timezone(pipeline.timezone)
    )
    return AssetOrTimeSchedule(timetable=clock, assets=loads) if loads else clock


def _steps(path: Path) -> list[Any]:
    query = operators.QueryOperator(task_id="query", config=path)
    validate = operators.ValidateOperator(task_id="validate", manifest=query.output)
    return [query, validate, operators.MapOperator(task_id="map", manifest=validate.output)]


def _partitioned_steps(path: Path) -> list[Any]:
    plan = operators.PlanOperator(task_id="plan", config=path)
    query = operators.QueryPartOperator.partial(task_id="query").expand(manifest=plan.output)
    validate = operators.ValidateOperator.partial(task_id="validate", parts=query.output).expand(manifest=query.output)
    return [plan, query, validate, operators.MapOperator.partial(task_id="map").expand(manifest=validate.output)]


def _load_and_report(steps: list[Any], path: Path, outlets: list[Any]) -> None:
    load = operators.LoadOperator(task_id="load", manifest=steps[-1].output, outlets=outlets)
    report = operators.ReportOperator(task_id="report", config=path)
    report.set_upstream([*steps, load])
    operators.CleanupOperator(task_id="cleanup", config=path).set_upstream([load, report])


def _broken_dag(dag_id: str, path: Path, problems: list[str]) -> DAG:
    """It keeps the usual tasks, so that a run that was under way when the config broke can finish."""
    with DAG(
        dag_id=dag_id,
        dag_display_name=f"{dag_id} (broken config: see the Mistakes tab)",
        description="\n".join([BROKEN_HEADING, *problems])[:4000],
        doc_md=describe_problems(problems),
        schedule=None,
        tags={TAG, BROKEN_TAG},
        auto_register=False,
    ) as dag:
        _load_and_report(_steps(path), path, outlets=[])
    return dag
