"""DAGs from a git repository, with the configs inside the DAGs folder. Each commit runs in a folder of its own."""

import json
import shutil

import pytest

from dev import ROOT
from dev.airflow_server import airflow_server
from dev.processes import run, wait_for

pytestmark = pytest.mark.server


def test_nothing_is_lost_from_one_commit_to_the_next(tmp_path):
    repository, data = tmp_path / "repository", tmp_path / "data"
    shutil.copytree(ROOT / "dags", repository / "dags", ignore=shutil.ignore_patterns("__pycache__"))
    (data / "inbox").mkdir(parents=True)
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    run([*git, "init", "--initial-branch=main"])

    def commit(description):
        outside = f"load: {{database: {data}/out.db, table: t, mode: append}}"
        configs = {
            "kept": f"description: {description}\nsource: {{file: '{data}/inbox/*.csv'}}\n{outside}",
            "seeded": f"source: {{file: in.csv}}\n{outside.replace('table: t', 'table: seed')}",
            "lost_target": "source: {file: in.csv}\nload: {database: out.db, table: t, mode: append}",
            "lost_inbox": f"source: {{file: 'inbox/*.csv'}}\n{outside}",
        }
        for name, config in configs.items():
            (folder := repository / "dags/include/config" / name).mkdir(parents=True, exist_ok=True)
            (folder / "config.yaml").write_text(config)
            (folder / "in.csv").write_text("id\n9\n")
        run([*git, "add", "."])
        run([*git, "commit", "--message", description])
        return run([*git, "rev-parse", "HEAD"]).strip()

    first = commit("one")
    options = {"repo_url": str(repository), "tracking_ref": "main", "subdir": "dags", "refresh_interval": 2}
    bundle = {"name": "git", "classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": options}
    settings = {
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps([bundle]),
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(tmp_path / "bundles"),
    }
    with airflow_server(tmp_path / "home", tmp_path / "home", settings) as airflow:
        kept = airflow.dag("kept")
        (data / "inbox/monday.csv").write_text("id\n1\n")
        monday, seeded, refused = kept.trigger(), airflow.dag("seeded").trigger(), airflow.dag("lost_target").trigger()
        assert monday.counts == seeded.counts == (1, 1, 0)

        second = commit("two")
        wait_for(lambda: kept.details["description"] == "two", "the second commit", pause=1)
        (data / "inbox/tuesday.csv").write_text("id\n2\n")
        tuesday = kept.trigger()

        assert tuesday.counts == (1, 1, 0)
        assert [one.get()["bundle_version"] for one in (monday, tuesday)] == [first, second]
        assert kept.sql("SELECT id FROM t", data / "out.db") == [("1",), ("2",)]
        assert [event["uri"] for event in kept.asset_events].count(f"rowgate://sqlite{data}/out.db/t") == 2

        assert refused.wait() == "failed"
        assert "Give an absolute path outside the bundle" in refused.log("query")
        assert "config.yaml:2: out.db is inside a DAG bundle" in airflow.dag("lost_target").details["description"]
        assert "config.yaml:1: inbox/*.csv is inside a DAG bundle" in airflow.dag("lost_inbox").details["description"]
        assert list((tmp_path / "bundles").rglob("out.db")) == []
