import json
from dataclasses import dataclass

import pytest

from tests.conftest import Project
from tests.databases.conftest import site  # noqa: F401 - a fixture


@dataclass
class Shop:
    """A pipeline over in.csv or in.db, and the commands that mend it."""

    project: Project

    def configure(self, rules="{id: integer, age: 'integer|min:18'}", load="key: [id]", source="file: in.csv", more=""):
        self.project.config(
            f"source: {{{source}}}\nvalidate: {{rules: {rules}, max_rejected: 100%}}\n"
            f"load: {{database: out.db, table: t, {load}}}\n{more}\n"
        )

    def write(self, *lines, name="in.csv", header="id,age"):
        self.project.write(name, "\n".join([header, *lines, ""]))

    def run(self, *flags):
        run = self.project.run(*flags)
        assert run.exit == 0, run.stderr
        summary = run.summary
        assert summary["read"] == summary["loaded"] + summary["rejected"] + summary["skipped"]
        return summary

    def counts(self, *flags):
        """Loaded, rejected, recovered and open."""
        summary = self.run(*flags)
        return summary["loaded"], summary["rejected"], summary["recovered"], summary["open"]

    def command(self, verb, *arguments, exit=0):
        result = self.project.cli("rejects", verb, ".", *arguments)
        assert result.exit == exit, result.stderr
        return result.stdout + result.stderr

    def listed(self, *flags):
        return json.loads(self.project.cli("rejects", "list", ".", "--json", *flags).stdout)

    def states(self, *flags):
        return {row["id"]: row["state"] for row in self.listed(*flags)}

    def table(self, columns="*"):
        return sorted(self.project.rows(f"SELECT {columns} FROM t"), key=repr)


@pytest.fixture
def shop(project):
    shop = Shop(project)
    shop.configure()
    return shop
