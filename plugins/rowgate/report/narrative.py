"""A run in plain words, with the runs before it. The page, the mail and the workbook all say the same."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Literal, Self

from rowgate.data import Counts
from rowgate.errors import RowgateError
from rowgate.report.attachment import Attachment
from rowgate.report.cells import clip
from rowgate.report.findings import Findings, Problem, load_findings
from rowgate.report.masking import scrub
from rowgate.staging import RunFolder, Summary
from rowgate.staging.summary import gaps_in_words

_TREND_RUNS = 20
_SEARCHED_RUNS = 100
_NOTES = 12
_REASONS = 5
_DOINGS = {
    "query": "reading the source",
    "validate": "checking the rows",
    "map": "reshaping the rows",
    "load": "loading the rows",
}


@dataclass(frozen=True)
class Report:
    folder: RunFolder
    summary: Summary
    findings: Findings
    workbook: Attachment | None = None

    @classmethod
    def of(cls, folder: RunFolder, summary: Summary, workbook: Attachment | None = None) -> Self:
        return cls(folder, summary, load_findings(folder) or Findings(), workbook)

    @property
    def mood(self) -> Literal["failed", "partial", "rejected", "clean"]:
        run = self.summary
        if run.status in ("failed", "partial"):
            return run.status
        return "rejected" if run.rejected or run.open else "clean"

    @property
    def subject(self) -> str:
        run = self.summary
        counts = f"{run.rejected:,} of {rows(run.read)} rejected"
        outcome = {
            "failed": f"run failed, {counts}" if run.rejected else f"run failed{self._while}",
            "partial": f"{self._held} held" + f", {counts}" * bool(run.rejected),
            "rejected": counts if run.rejected else f"{rows(run.loaded)} loaded, {run.open or 0:,} in quarantine",
            "clean": f"{rows(run.loaded)} loaded",
        }
        return " ".join(f"{run.pipeline}: {outcome[self.mood]}".split())

    @property
    def headline(self) -> str:
        run = self.summary
        if self.mood == "failed":
            return f"The run failed{self._while}, and nothing was loaded."
        if self.mood == "partial":
            return f"{self._held} {_were(len(run.held))} held and not loaded. The other tables were loaded."
        if run.rejected:
            loaded = f"{run.loaded:,} {_were(run.loaded)}" if run.loaded else "none was"
            return f"{run.rejected:,} of {rows(run.read)} {_were(run.rejected)} rejected, and {loaded} loaded."
        if run.kind == "resend":
            return f"{rows(run.loaded)} {_were(run.loaded)} loaded out of quarantine."
        if run.skipped:
            return f"{rows(run.loaded)} {_were(run.loaded)} loaded, {run.skipped:,} skipped and none rejected."
        if run.open and run.loaded:
            return f"{rows(run.loaded)} {_were(run.loaded)} loaded, and none rejected."
        return {0: "There were no rows to load.", 1: "The one row was loaded."}.get(
            run.loaded, f"All {rows(run.loaded)} were loaded."
        )

    @property
    def changes(self) -> str:
        """What became of the table. Nothing is known of what a statement of the user's did."""
        run, tables = self.summary, "tables" if len(self.summary.tables) > 1 else "table"
        if not run.is_committed or not (words := run.changes_in_words()):
            return ""
        return f"Nothing changed in the {tables}." if words == "nothing" else f"In the {tables}: {words}."

    @property
    def standing(self) -> str:
        """What is still out."""
        run = self.summary
        left = f"{rows(run.recovered)} came out of quarantine. " if run.recovered and run.kind != "resend" else ""
        if not run.open:
            return left + ("Nothing is left there." if left else "Nothing is in quarantine.") * (run.open == 0)
        earlier, count = run.open - run.opened, f"{rows(run.open)} {'is' if run.open == 1 else 'are'}"
        if run.opened:
            return f"{left}{count} in quarantine{f', {earlier:,} of them from earlier runs' if earlier > 0 else ''}."
        return f"{left}{count} still in quarantine."

    @property
    def tables(self) -> tuple[list[tuple[str, Counts]], list[tuple[str, Counts]]]:
        """Where there are several: those that need attention, worst first, and then the others."""
        run = self.summary
        held = [(f"{name} (held)", run.tables[name]) for name in run.held if run.is_committed]
        tables = [pair for pair in run.tables.items() if pair[0] not in run.held] if len(run.tables) > 1 else ()
        ranked = sorted(tables, key=lambda pair: (-pair[1].rejected, -(pair[1].open or 0), -pair[1].warned))
        needy = sum(bool(counts.rejected or counts.open or counts.warned) for _, counts in ranked)
        return held + ranked[:needy], ranked[needy:]

    @property
    def next_step(self) -> str:
        """What loads the rejected rows once they are corrected."""
        is_window = self.summary.kind == "window"
        if self.mood == "failed":
            return f"Then {'this window' if is_window else 'the pipeline'} must run again."
        if is_window:
            return "If you correct them in the source, this window must run again. Otherwise the next run loads them."
        return "The next run loads them."

    @property
    def error(self) -> str | None:
        return self.summary.error and scrub(self.summary.error, self.summary.exposure)

    @property
    def notes(self) -> list[str]:
        run = self.summary
        notes = [*filter(None, [gaps_in_words(run.gaps)]), *run.all_notes]
        more = f"{len(notes) - _NOTES:,} more notes are in the run's outcome, as `rowgate history --json` prints it."
        return [*notes[:_NOTES], more] if len(notes) > _NOTES + 1 else notes

    @property
    def facts(self) -> dict[str, str]:
        run = self.summary
        files = ", ".join(islice(run.files, 5)) + (f" and {len(run.files) - 5:,} more" if len(run.files) > 5 else "")
        facts = {
            "Source": run.source,
            "Files": files if files != run.source else "",
            "Window": self._window,
            "Target": run.target,
            "Started": f"{moment(run.started)} ({run.trigger})",
            "Took": _duration((run.finished - run.started).total_seconds()) if run.finished else "",
            "Run": run.run_id,
        }
        return {name: fact for name, fact in facts.items() if fact}

    @property
    def cut(self) -> str | None:
        """What to say if the workbook lacks some rejected rows."""
        if not self.workbook or self.workbook.rows == self.workbook.total:
            return None
        return (
            f"The workbook is cut: it holds the first {self.workbook.rows:,} of {self.workbook.total:,} rows. "
            "The quarantine has all of them."
        )

    @property
    def trend(self) -> list[Summary]:
        """The recent runs, oldest first, ending with this one."""
        return [*(summary for _, summary in reversed(self._recent)), self.summary]

    def is_new(self, problem: Problem) -> bool:
        return self._last_problems is not None and not any(
            problem.cause == old.cause and old.table in (problem.table, "") for old in self._last_problems
        )

    def earlier(self) -> Iterator[tuple[RunFolder, Summary]]:
        """The finished runs before this one that read the same source, newest first."""
        folders = (folder for folder in RunFolder.find(self.folder.pipeline) if folder.name < self.folder.name)
        for folder in islice(folders, _SEARCHED_RUNS):
            with suppress(RowgateError):  # a damaged old run must not spoil this one's report
                run = folder.summary()
                if run and run.status != "running" and run.kind != "resend" and run.scope == self.summary.scope:
                    yield folder, run

    @cached_property
    def _recent(self) -> list[tuple[RunFolder, Summary]]:
        """Each run once, as its last attempt left it."""
        runs: dict[str, tuple[RunFolder, Summary]] = {}
        for folder, run in self.earlier() if self.summary.kind != "resend" else ():
            if run.run_id != self.summary.run_id:
                runs.setdefault(run.run_id, (folder, run))
            if len(runs) == _TREND_RUNS - 1:
                break
        return list(runs.values())

    @cached_property
    def _last_problems(self) -> list[Problem] | None:
        """Those of the last run that checked any rows."""
        for folder, run in self._recent:
            with suppress(RowgateError):
                if run.read and (findings := load_findings(folder)):
                    return findings.problems
        return None

    @property
    def _held(self) -> str:
        count = len(self.summary.held)
        return f"{count:,} {'table' if count == 1 else 'tables'}"

    @property
    def _while(self) -> str:
        doing = _DOINGS.get(self.summary.failed_step or "")
        return f" while {doing}" if doing else ""

    @property
    def _window(self) -> str:
        start, end = self.summary.window
        if start and end:
            return f"From {start} up to {end}"
        if start or end:
            return f"From {start} on" if start else f"Before {end}"
        return {"resend": "The rows in quarantine", "plain": ""}.get(self.summary.kind, "Everything")


def reasons_in_words(folder: RunFolder, *, names_tables: bool) -> list[str]:
    """The commonest reasons for which a run rejected rows, each on one line with an example."""
    problems, lines = (load_findings(folder) or Findings()).problems, []
    for problem in problems[:_REASONS]:
        sample, table = problem.samples[0], f" of {problem.table}" * names_tables
        where = ", ".join(f"{name} {value}" for name, value in sample.key.items()) or f"row {sample.row}"
        values = ", ".join(f"{name}={clip(sample.cells.get(name) or '', 40)!r}" for name in sample.bad[:2])
        example = f"{'such as ' * (problem.rows > 1)}{where}{': ' * bool(values)}{values}"
        lines.append(" ".join(f"{rows(problem.rows)}{table}: {clip(sample.message, 200)} ({example})".split()))
    return lines + [f"and {len(problems) - _REASONS:,} more in the report"] * (len(problems) > _REASONS)


def rows(count: int) -> str:
    return f"{count:,} {'row' if count == 1 else 'rows'}"


def share(part: int, whole: int) -> str:
    """A percentage that is 0% or 100% only when it is exactly that."""
    percent = 100 * part / max(whole, 1)
    if 0 < percent < 0.1:
        return "<0.1%"
    return ">99.9%" if 99.9 < percent < 100 else f"{percent:.1f}".removesuffix(".0") + "%"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M %Z}".strip()


def _were(count: int) -> str:
    return "was" if count == 1 else "were"


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {seconds % 60 // 1:.0f} s"
