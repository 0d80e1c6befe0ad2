"""A broken config shows its error in the UI, and costs the other pipelines nothing."""

import html
import re

from dev.airflow_api import fetch

GOOD = "source: {file: in.csv}\nload: {database: out.db, table: t, key: [id]}\n"

# The folder, its config, and what the DAG's page must say.
BROKEN = [
    ("bad_yaml", GOOD + "validate: [\n", "bad_yaml/config.yaml:"),
    (
        "bad_rule",
        GOOD + "validate:\n  rules: {id: 'mn:3'}\n",
        'config.yaml:4: id: unknown rule "mn". Did you mean "min"?',
    ),
    ("bad_cron", GOOD + "schedule: 61 * * * *\n", "config.yaml:3: schedule:"),
    ("bad_never", GOOD + "schedule: 0 0 31 2 *\n", "config.yaml:3: schedule:"),
    ("bad_tag", GOOD + f"airflow: {{tags: [{'x' * 101}]}}\n", "bad_tag/config.yaml"),
    ("bad_owner", GOOD + f"airflow: {{owner: {'x' * 2001}}}\n", "bad_owner/config.yaml:3"),
    ("bad_retries", GOOD + f"airflow: {{retries: {10**20}}}\n", "bad_retries/config.yaml:3"),
    ("bad_random", GOOD + "schedule: R R * * *\n", "config.yaml:3: schedule:"),
    ("bad_twice", GOOD + "shedule: '@daily'\nvalidate: {rules: {id: mn}}\n", 'config.yaml:4: id: unknown rule "mn"'),
    ("bad_after", GOOD + "after: bad_neighbour\n", 'Did you mean "bad_neighbours"?'),
    ("bad_hen", GOOD + "after: bad_egg\n", "a circle, bad_hen after bad_egg after bad_hen"),
    ("bad_egg", GOOD + "after: bad_hen\n", "a circle, bad_egg after bad_hen after bad_egg"),
    ("bad name", GOOD, "Rename the folder."),
]


def test_each_broken_config_shows_its_error_while_a_good_one_runs(airflow):
    for folder, config, _ in BROKEN:
        airflow.write(f"{folder}/config.yaml", config)
    airflow.write("bad_neighbours/in.csv", "id\n1\n")
    run = airflow.add_pipeline("bad_neighbours", GOOD).trigger()

    for folder, _, error in BROKEN:
        details = airflow.dag(folder.replace(" ", "_20_")).details
        assert error in details["description"]
        assert error in re.sub(r"\\(.)", r"\1", details["doc_md"])
        tab = fetch(f"{airflow.url}/rowgate/mistakes/{details['dag_id']}", token=airflow.token)
        assert error in html.unescape(tab.decode())
        assert "broken config" in [tag["name"] for tag in details["tags"]]
        assert details["next_dagrun_run_after"] is None
    assert airflow.get("importErrors")["import_errors"] == []
    assert run.counts == (1, 1, 0)

    refused = airflow.dag("bad_twice").trigger()
    assert refused.wait() == "failed"
    assert re.search('unknown key "shedule".*unknown rule "mn"', refused.log("query"), re.DOTALL)
