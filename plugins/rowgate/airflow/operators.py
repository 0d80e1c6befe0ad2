"""One operator for each step. They hold no logic: each calls the engine, and tells Airflow whether to retry."""

from __future__ import annotations

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.configuration import conf
from airflow.sdk import BaseOperator, BaseOperatorLink, Context, TriggerRule

from rowgate import limits
from rowgate.airflow.assets import Announcement, pipeline_asset
from rowgate.airflow.docs import all_problems
from rowgate.airflow.form import bare_request, in_form_words, request_of
from rowgate.airflow.placement import check_placement
from rowgate.config import Config
from rowgate.config.loader import locate, pipeline_name
from rowgate.engine.commands import airflow_tasks
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.run.summary import check_none_held
from rowgate.errors import ConfigError, RowgateError, StaleReadError, TransientError
from rowgate.staging import RunFolder, Summary
from rowgate.waiting import raising_on_sigterm

try:
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:  # before Airflow 3.2
    from airflow.exceptions import AirflowFailException  # type: ignore[no-redef]

if TYPE_CHECKING:
    from rowgate.engine.steps.python_step import FrameFunction

_LOGGED_FILES = 20


@contextmanager
def _retrying(*also: type[RowgateError]) -> Iterator[None]:
    """Lets Airflow retry only what a retry can mend. Errors and logs name the form's fields, and not flags."""
    thresholds = gc.get_threshold()
    gc.set_threshold(limits.OBJECTS_PER_COLLECTION)
    limits.share_one_arena()
    airflow_tasks.log.addFilter(_reword)
    try:
        with raising_on_sigterm():  # Airflow's own handler would let the task go on
            yield
    except RowgateError as error:
        error.args = (in_form_words(str(error)),)
        if isinstance(error, (TransientError, *also)):
            raise
        raise AirflowFailException(str(error)) from None
    finally:
        gc.set_threshold(*thresholds)
        airflow_tasks.log.removeFilter(_reword)


def _reword(record: logging.LogRecord) -> bool:
    record.msg, record.args = in_form_words(record.getMessage()), ()
    return True


def _reading(summary: Summary, pipeline: Pipeline) -> str:
    start, end = summary.window
    bounds = [f"from {start}"] * bool(start) + [f"up to but not including {end}"] * bool(end)
    files = ", ".join(islice(summary.files, _LOGGED_FILES))
    files += f" and {len(summary.files) - _LOGGED_FILES:,} more" if len(summary.files) > _LOGGED_FILES else ""
    is_idle = not files and all(table.source.file for table in pipeline.tables)
    return " ".join([f"no file of {summary.source}" if is_idle else files or summary.source, *bounds])


def _address(route: str, *ids: str) -> str:
    base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
    return base + route.format(*(quote(one, safe="") for one in ids))


class ReportLink(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return _address("/dags/{}/runs/{}/plugin/rowgate-report", ti_key.dag_id, ti_key.run_id)


class _FromConfig(BaseOperator):
    """`config` is the path of a pipeline's config.yaml or of its folder."""

    ui_color = "#d8ecf3"

    def __init__(self, *, config: str | Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = str(config)

    def _plan(self, context: Context, *, is_split: bool) -> list[airflow_tasks.Json]:
        path = locate(self.config)
        try:
            pipeline = Pipeline(config := Config.read(path))
        except ConfigError as error:
            raise ConfigError("\n".join(all_problems(path, error))) from None
        with airflow_tasks.reporting_refusals(config, bare_request(context)):
            check_placement(pipeline, self)
            request = request_of(context, pipeline)
        manifests = airflow_tasks.plan(config, request, is_split=is_split)
        summary = RunFolder(manifests[0]["pipeline"], manifests[0]["folder"]).own_summary()
        self.log.info("This run reads %s.", summary.source if request.rejects else _reading(summary, pipeline))
        if summary.kind == "cursor" and request.interval and request.trigger == "manual":
            self.log.info('It follows the cursor, and not the Data Interval. To read a range, give "From" and "To".')
        return manifests


class _FromManifest(BaseOperator):
    """`manifest` is the `.output` of the step before."""

    template_fields: Sequence[str] = ("manifest",)
    ui_color = _FromConfig.ui_color

    def __init__(self, *, manifest: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.manifest = manifest


class QueryOperator(_FromConfig):
    """Settles what the run reads, and reads it into staging."""

    def execute(self, context: Context) -> airflow_tasks.Json:
        with _retrying(StaleReadError):  # each try plans afresh
            return airflow_tasks.query(*self._plan(context, is_split=False))


class PlanOperator(_FromConfig):
    """For a partitioned source: settles what the run reads, and gives a manifest for each part."""

    def execute(self, context: Context) -> list[airflow_tasks.Json]:
        with _retrying():
            return self._plan(context, is_split=True)


class QueryPartOperator(_FromManifest):
    def execute(self, context: Context) -> airflow_tasks.Json:
        with _retrying():
            return airflow_tasks.query(self.manifest)


class ValidateOperator(_FromManifest):
    """For a partitioned source, `parts` is the output of all the query tasks."""

    template_fields = ("manifest", "parts")

    def __init__(self, *, parts: Any = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parts = parts

    def execute(self, context: Context) -> airflow_tasks.Json:
        with _retrying():
            return airflow_tasks.validate(self.manifest, self.parts)


class MapOperator(_FromManifest):
    def execute(self, context: Context) -> airflow_tasks.Json:
        with _retrying():
            return airflow_tasks.transform(self.manifest, "map")


class PythonStepOperator(_FromManifest):
    """Passes each batch through `function`, from a polars DataFrame to one with as many rows."""

    def __init__(self, *, function: FrameFunction, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.function = function

    def execute(self, context: Context) -> airflow_tasks.Json:
        from rowgate.engine.steps.python_step import apply

        with _retrying():
            return airflow_tasks.transform(self.manifest, self.task_id, partial(apply, self.task_id, self.function))


class LoadOperator(_FromManifest):
    """Loads one manifest, or those of all parts, in one transaction."""

    operator_extra_links = (ReportLink(),)

    def execute(self, context: Context) -> airflow_tasks.Json:
        manifests = [self.manifest] if isinstance(self.manifest, dict) else list(self.manifest)
        with _retrying():
            result = airflow_tasks.load(manifests, partial(check_placement, task=self))
            summary = RunFolder(result["pipeline"], result["folder"]).own_summary()
            if not any(isinstance(task, CleanupOperator) for task in self.get_flat_relatives(upstream=False)):
                check_none_held(summary)  # no later task would fail the run
            if summary.held:
                self.outlets = [outlet for outlet in self.outlets if outlet != pipeline_asset(summary.pipeline)]
            self._announce(Announcement(result), context)
        return result

    def _announce(self, announcement: Announcement, context: Context) -> None:
        if not announcement.is_due:
            self.log.info("This load was announced before, so no asset is updated.")
            self.outlets = []  # Airflow sends an event for each outlet of a task that succeeds
            return
        announcement.make(self.outlets, context["outlet_events"])
        self.on_success_callback = [announcement.note_as_made, *self.on_success_callback]


class ReportOperator(_FromConfig):
    """Writes the report and mails it, also after a failure. Put it downstream of every other step."""

    operator_extra_links = (ReportLink(),)

    def __init__(self, *, trigger_rule: str = TriggerRule.ALL_DONE, **kwargs: Any) -> None:
        super().__init__(trigger_rule=trigger_rule, **kwargs)

    def execute(self, context: Context) -> None:
        run_id = context["run_id"]
        link = _address("/rowgate/report/{}/{}", self.dag_id, run_id)  # the page by itself, which fits a phone
        link = link if link.startswith("http") else f"http://localhost:{conf.get('api', 'port')}{link}"
        states = context["ti"].get_task_states(dag_id=self.dag_id, run_ids=[run_id]).get(run_id, {})
        # A mapped task's states are listed as `<task id>_<index>`.
        failed = {name for key, state in states.items() if state == "failed" for name in (key, key.rpartition("_")[0])}
        failed_step = min(failed & self.get_flat_relative_ids(upstream=True), default=None)
        with _retrying():
            airflow_tasks.report(locate(self.config), bare_request(context), failed_step, link, in_form_words)


class CleanupOperator(_FromConfig):
    """Removes a loaded run's batches. As the last task, it makes a failed step or a held table fail the DAG run."""

    def execute(self, context: Context) -> None:
        with _retrying():
            airflow_tasks.cleanup(pipeline_name(locate(self.config)), context["run_id"])
