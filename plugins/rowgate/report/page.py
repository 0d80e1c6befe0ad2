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

_TEMPLATES = Path(__file__).with_name("templates")
_STYLE = (_TEMPLATES / "page.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
CONTENT_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; form-action 'none'"


class Topic(NamedTuple):
    """A problem, ready to be laid out."""

    field: str
    rule: str
    step: str
    message: str
    rows: int
    width: int  # of its bar, in percent of the longest
    is_new: bool
    columns: dict[str, str]  # of its samples, with their headings
    samples: list[Sample]


def render_page(report: Report, download: str | None) -> str:
    """`download` is the address of the workbook."""
    trend = [(run, run.rejected / max(run.read, 1)) for run in report.trend]
    return render("page.html", report, download=download, trend=trend, style=_STYLE, policy=CONTENT_POLICY)


def render_notice(headline: str, text: str) -> str:
    """A page that stands in for a report."""
    return _environment().get_template("notice.html").render(headline=headline, text=text, style=_STYLE)


def render(template: str, report: Report, **values: Any) -> str:
    topics = [_topic(report, problem) for problem in report.findings.problems]
    return _environment().get_template(template).render(report=report, run=report.summary, topics=topics, **values)


def _topic(report: Report, problem: Problem) -> Topic:
    step, field, rule = problem.cause
    names = [name for sample in problem.samples for name in sample.cells]
    return Topic(
        field="Whole row" if field == WHOLE_RECORD else field,
        rule=rule,
        step=step,
        message=problem.samples[0].message,
        rows=problem.rows,
        width=max(1, round(100 * problem.rows / report.findings.problems[0].rows)),
        is_new=report.is_new(problem),
        columns={name: "Text as read" if name == RAW else clip(visible(name), 60) for name in names},
        samples=problem.samples,
    )


def _place(sample: Sample, report: Report) -> str:
    """Where a person finds the row: its line in a file, or else its number."""
    place = f"Line {sample.line}" if sample.line and sample.line != 1 else f"Row {sample.row}"
    return f"{place} of {visible(sample.file)}" if sample.file and len(report.summary.files) > 1 else place


class _BytecodeCache(jinja2.FileSystemBytecodeCache):
    """In this user's own temporary folder. Compiling the page is a tenth of a small run."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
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
