"""The table of rules in docs/rules.md. Refresh it with `python -m dev.rules_reference docs/rules.md`."""

import sys
from pathlib import Path

from rowgate.rules.catalogue import GROUPS, Rule

_START, _END = "<!-- Made from the catalogue by dev.rules_reference -->", "<!-- End of the catalogue -->"


def refreshed(page: str) -> str:
    """The page, with the current tables between its two marks."""
    before, after = page[: page.index(_START)], page[page.index(_END) :]
    tables = (
        "\n".join([f"### {title}\n\n| rule | the value | message |\n|---|---|---|", *map(_row, rules, rules.values())])
        for title, rules in GROUPS.items()
    )
    return "\n\n".join([before + _START, *tables, after])


def _row(name: str, rule: Rule) -> str:
    usage = f"{name}:{rule.form.example}" if rule.form.example else name
    return f"| `{usage}` | {rule.passes} | {rule.clearer_message or rule.message} |"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
