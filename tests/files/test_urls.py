"""Locations that `source.file` cannot read. None of the URLs is ever connected to."""

import pytest

LOAD = "load: {database: out.db, table: t, key: [id]}"


def test_a_web_address_is_to_be_downloaded_first(project):
    project.config(f"source: {{file: 'https://ada:SECRET@files.invalid/in.csv?token=SECRET'}}\n{LOAD}")
    refused = project.run(spawn=True)
    assert "Download the file first, and give its path instead." in refused.error
    assert "SECRET" not in refused.stdout + refused.stderr

    project.write("in.csv", "id\n1\n")
    assert project.run("--set", "source.file=in.csv").counts == (1, 1, 0)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("gs://bucket/in.csv", 'pip install "apache-airflow-providers-google"'),
        ("s4://bucket/in.csv", "Give a path, or a URL that starts with one of s3://"),
        ("sftp://ada:SECRET@files.invalid/in.csv", "Put the login in an Airflow connection"),
    ],
)
def test_any_other_url_gets_advice_of_its_own(project, url, advice):
    project.config(f"source: {{file: '{url}'}}\n{LOAD}")
    refused = project.run(spawn=True)
    assert advice in refused.error
    assert "SECRET" not in refused.stdout + refused.stderr


def test_a_sqlite_file_is_to_be_stated_as_a_database(project):
    project.sql("CREATE TABLE s (id INTEGER); INSERT INTO s VALUES (1)", "in.db")
    project.config(f"source: {{file: in.db}}\n{LOAD}")
    assert "state it as `database`, with a `query`" in project.run().error
    project.config(f"source: {{database: in.db, query: SELECT * FROM s}}\n{LOAD}")
    assert project.run().counts == (1, 1, 0)
