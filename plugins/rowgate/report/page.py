"""The report as one HTML page that needs no script, font or picture, and as the two bodies of a mail."""

import base64
import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from rowgate.report.cells import clip, visible
from rowgate.report.findings import RAW, WHOLE_RECORD, Problem, Sample
from rowgate.report.narrative import Report, moment, rows, share

TEMPLATES = Path(__file__).with_name("templates")


def source_hash(text: str) -> str:
    """How a content policy names a style or a script that it allows."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


STYLE = (TEMPLATES / "page.css").read_text(encoding="utf-8")
DOWNLOAD_SCRIPT = (TEMPLATES / "download.js").read_text(encoding="utf-8")
CONTENT_POLICY = f"default-src 'none'; style-src {source_hash(STYLE)}; base-uri 'none'; form-action 'none'"
TAB_POLICY = f"{CONTENT_POLICY}; script-src {source_hash(DOWNLOAD_SCRIPT)}"


class PageLinks(NamedTuple):
    workbook: str | None = None
    quarantine: str | None = None


class Topic(NamedTuple):
    """A problem, ready to be laid out."""

    table: str  # where there are several
    field: str
    rule: str
    step: str
    message: str
    rows: int
    width: int  # of its bar, in percent of the longest
    is_new: bool
    columns: dict[str, str]  # of its samples, with their headings
    samples: list[Sample]


def render_page(report: Report, links: PageLinks, warning: str | None = None, *, in_tab: bool = False) -> str:
    trend = [(run, run.rejected / max(run.read, 1)) for run in report.trend]
    head = {"style": STYLE, "policy": TAB_POLICY if in_tab else CONTENT_POLICY, "script": DOWNLOAD_SCRIPT * in_tab}
    return render("page.html", report, links=links, warning=warning, trend=trend, **head)


def render_notice(headline: str, text: str, error: str | None = None) -> str:
    """A page that stands in for a report."""
    return fill("notice.html", headline=headline, text=text, error=error, style=STYLE)


def render(template: str, report: Report, **values: Any) -> str:
    problems, warned = report.findings.problems, report.findings.warnings
    topics = [_topic(report, one, problems[0].rows, is_new=report.is_new(one)) for one in problems]
    warnings = [_topic(report, one, warned[0].rows, is_new=False) for one in warned]
    return fill(template, report=report, run=report.summary, topics=topics, warnings=warnings, **values)


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def _topic(report: Report, problem: Problem, most_rows: int, *, is_new: bool) -> Topic:
    step, field, rule = problem.cause
    names = [
        name for sample in problem.samples for name in sample.cells if name in sample.bad or name not in sample.key
    ]
    return Topic(
        table=problem.table if len(report.summary.tables) > 1 else "",
        field="Whole row" if field == WHOLE_RECORD else field,
        rule=rule,
        step=step,
        message=problem.samples[0].message,
        rows=problem.rows,
        width=max(1, round(100 * problem.rows / most_rows)),
        is_new=is_new,
        columns={name: "Text as read" if name == RAW else clip(visible(name), 60) for name in names},
        samples=problem.samples,
    )


def _place(sample: Sample, report: Report) -> str:
    """Where a person finds the row: its key, and its line in a file or else its number."""
    place = f"Line {sample.line}" if sample.line and sample.line != 1 else f"Row {sample.row}"
    place = f"{place} of {visible(sample.file)}" if sample.file and len(report.summary.files) > 1 else place
    key = ", ".join(f"{clip(visible(name), 30)} {clip(value, 40)}" for name, value in sample.key.items())
    return f"{place} ({key})" if key and sample.file else key or place


class _BytecodeCache(jinja2.FileSystemBytecodeCache):
    """In this user's own temporary folder. Compiling the page is a tenth of a small run."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template is used once
        bytecode_cache=_BytecodeCache(),
    )
    environment.filters.update(number="{:,}".format, rows=rows, share=share, moment=moment, place=_place)
    environment.filters.update(clip=clip, visible=visible)
    return environment
