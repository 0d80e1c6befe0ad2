"""An earlier run's report under the masks that the config has now."""

from collections.abc import Mapping
from dataclasses import replace

from msgspec import structs

from rowgate.report.findings import RAW, Problem, Sample
from rowgate.report.masking import HIDDEN, is_masked, mask_message, scrub
from rowgate.report.narrative import Report
from rowgate.staging import Exposure


def remasked(report: Report, exposures: Mapping[str, Exposure]) -> Report:
    """`exposures` are those of the tables. A table that is gone from the config gets the masks of all."""
    run, findings, strictest = report.summary, report.findings, report.summary.exposure
    for exposure in exposures.values():
        strictest = strictest.stricter(exposure)
    if strictest == run.exposure:
        return report

    def masked(problem: Problem) -> Problem:
        exposure = exposures.get(problem.table, strictest)
        return structs.replace(problem, samples=[_masked(one, problem.cause.rule, exposure) for one in problem.samples])

    findings = structs.replace(
        findings, problems=list(map(masked, findings.problems)), warnings=list(map(masked, findings.warnings))
    )
    # The run did not record which column its cursor was, so the bounds may be masked values.
    window = tuple(bound and HIDDEN for bound in run.window) if run.kind == "cursor" else run.window
    notes = tuple(scrub(note, strictest) for note in run.notes)
    return replace(
        report, summary=structs.replace(run, exposure=strictest, window=window, notes=notes), findings=findings
    )


def _masked(sample: Sample, rule: str, exposure: Exposure) -> Sample:
    def is_secret(name: str, text: str) -> bool:
        """A nested value has been cut short, so its members can no longer be told apart."""
        return is_masked(name, exposure) or (bool(exposure.masked) and (name == RAW or "{" in text))

    return structs.replace(
        sample,
        cells={name: HIDDEN if text and is_secret(name, text) else text for name, text in sample.cells.items()},
        key={} if any(is_secret(name, text) for name, text in sample.key.items()) else sample.key,
        message=mask_message(rule, sample.message, exposure),
    )
