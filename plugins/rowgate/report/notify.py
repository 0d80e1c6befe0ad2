"""Telling a chat or a webhook of a run, through Apprise. Anyone may read a channel, so no row's value goes there."""

from __future__ import annotations

import json
import os
from collections import Counter
from typing import TYPE_CHECKING

from rowgate.connections import Connection, find_connection, variable_of
from rowgate.errors import RowgateError, TransientError
from rowgate.report.cells import clip, visible
from rowgate.report.findings import Problem
from rowgate.report.masking import mask_message
from rowgate.report.narrative import Report, rows
from rowgate.staging.summary import EVERY_COLUMN, Exposure

if TYPE_CHECKING:
    from apprise import Apprise

_REASONS = 5
_ALL_MASKED = Exposure(masked=(EVERY_COLUMN,))
_FAILURES = {"query": "could not be read", "map": "could not be reshaped", "load": "could not be stored"}


def notify(report: Report, connection_id: str, link: str | None) -> None:
    kind = "failure" if report.mood in ("failed", "partial") else "warning"
    result = services_of(connection_id).notify(_text(report, link), report.subject, kind, body_format="text")
    if not result:
        failures = (entry.message for entry in result.logs() if entry.level in ("WARNING", "ERROR"))
        said = " ".join(" ".join(failures).split()).rstrip(".") or "the service did not take it"
        raise TransientError(
            f'The notification was not sent through connection "{connection_id}": {said}. Check its URL, and try again.'
        )


def services_of(connection_id: str) -> Apprise:
    """No error quotes a URL, which holds the service's token."""
    try:
        from apprise import Apprise

        urls = _urls(connection_id, find_connection(connection_id))
    except ImportError:
        raise RowgateError("report.notify needs Apprise. Install rowgate with its `notify` extra.") from None
    except RowgateError as error:
        raise RowgateError(f"report.notify: {error}") from None
    services = Apprise()
    if not (urls and all(services.add(url) for url in urls)):
        raise RowgateError(
            f'report.notify: connection "{connection_id}" has no URL that Apprise knows. Give it the type Apprise '
            "and, as its password, a URL such as slack://… or jsons://example.com/hook."
        )
    return services


def _urls(connection_id: str, connection: Connection) -> list[str]:
    if connection.type != "apprise":  # the variable may hold the URL itself, which parsing it would bend
        return os.environ.get(variable_of(connection_id), "").split()[:1]
    if not (config := connection.extra.get("config")):
        return [connection.password] if connection.password else []
    try:  # as Airflow's Apprise provider keeps them
        config = json.loads(config) if isinstance(config, str) else config
        return [str(entry["path"]) for entry in (config if isinstance(config, list) else [config])]
    except (ValueError, KeyError, TypeError):
        return []


def _text(report: Report, link: str | None) -> str:
    """Without the run's error and notes, which may quote a value."""
    reasons: Counter[str] = Counter()
    for problem in report.findings.problems:
        reasons[_reason(problem)] += problem.rows
    lines = [report.headline, *(f"{rows(count)}: {reason}" for reason, count in reasons.most_common(_REASONS))]
    if len(reasons) > _REASONS:
        lines.append(f"Rarer reasons, not listed here: {len(reasons) - _REASONS:,}.")
    return "\n".join([*lines, f"The report: {link or report.folder.report}"])


def _reason(problem: Problem) -> str:
    """A rule's message is made from the config. That of another step may quote the row."""
    step, field, rule = problem.cause
    if step == "validate" and problem.samples:
        return mask_message(rule, problem.samples[0].message, _ALL_MASKED)
    subject = "A record" if field.startswith("_") else f"The field {visible(clip(field, 80))}"
    return f"{subject} {_FAILURES.get(step, f'was rejected by the step {step}')}."
