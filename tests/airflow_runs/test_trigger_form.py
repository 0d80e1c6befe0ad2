"""Manual runs, which here have no logical date, and the form that starts them."""

import re

import pytest

from dev.airflow_api import ApiError


def test_a_window_full_and_params_read_what_they_say(airflow):
    dag = airflow.add_pipeline(
        "form",
        """
        params: {town: Leeds}
        source:
          database: in.db
          query: SELECT id, changed FROM visits WHERE town = :town
          cursor: changed
        load: {database: out.db, table: visits, key: [id]}
        """,
    )
    dag.sql(
        """
        CREATE TABLE visits (id INTEGER, town TEXT, changed TEXT);
        INSERT INTO visits VALUES
          (1, 'Leeds', '2026-05-01 09:00:00'), (2, 'Leeds', '2026-05-02 09:00:00'),
          (3, 'St John''s {{ ds }}', '2026-05-01 00:00:00'), (4, 'St John''s {{ ds }}', '2026-05-02 00:00:00');
        """,
        "in.db",
    )
    assert set(dag.details["params"]) == {"town", "from", "to", "full", "file", "rejects"}
    with pytest.raises(ApiError, match="400"):
        dag.trigger({"full": "perhaps"})

    assert dag.trigger({"town": "St John's {{ ds }}", "from": "2026-05-01", "to": "2026-05-02"}).counts == (1, 1, 0)
    assert dag.sql("SELECT id FROM visits") == [(3,)]

    untouched_form = {"town": "Leeds", "from": None, "to": None, "full": False, "file": None}
    assert dag.trigger(untouched_form | {"full": True}).counts == (2, 2, 0)

    dag.sql("INSERT INTO visits VALUES (5, 'Leeds', '2026-05-03 09:00:00')", "in.db")
    run = dag.trigger()
    assert run.get()["logical_date"] is None
    assert run.counts == (2, 2, 0)  # the new row, and the one at the cursor
    assert dag.sql("SELECT id FROM visits") == [(1,), (2,), (3,), (5,)]


def test_file_takes_a_file_of_the_source_folder_and_no_other(airflow):
    airflow.write("one_file/inbox/monday.csv", "id\n1\n")
    airflow.write("one_file/inbox/tuesday.csv", "id\n2\n")
    airflow.write("one_file/private.csv", "id\n3\n")
    dag = airflow.add_pipeline(
        "one_file",
        """
        source: {file: inbox/*.csv}
        load: {database: out.db, table: t, key: [id]}
        """,
    )
    inside, outside = dag.trigger({"file": "tuesday.csv"}), dag.trigger({"file": "../private.csv"})

    assert inside.counts == (1, 1, 0)
    assert "This run reads inbox/tuesday.csv." in inside.log("query")
    assert outside.wait() == "failed"
    assert "is not in the source's own folder" in outside.log("query")
    assert "private.csv is not in the source" in outside.report
    assert dag.sql("SELECT id FROM t") == [("2",)]


def test_a_cursor_pipeline_reads_the_data_interval_that_a_person_chose_and_no_other(airflow):
    dag = airflow.add_pipeline(
        "interval",
        """
        schedule: "@daily"
        source: {database: in.db, query: "SELECT id, changed FROM visits", cursor: changed}
        load: {database: out.db, table: visits, key: [id]}
        """,
    )
    days = ", ".join(f"({day}, '2026-05-0{day} 09:00:00')" for day in (1, 2, 3))
    dag.sql("CREATE TABLE visits (id INTEGER, changed TEXT)", "in.db")
    assert dag.scheduled_run().counts == (0, 0, 0)
    dag.sql(f"INSERT INTO visits VALUES {days}", "in.db")
    may_2 = {"data_interval_start": "2026-05-02T00:00:00Z", "data_interval_end": "2026-05-03T00:00:00Z"}

    chosen = dag.trigger({}, "2026-06-01T10:00:00Z", **may_2)
    assert chosen.counts == (1, 1, 0)
    assert dag.sql("SELECT id FROM visits") == [(2,)]
    assert re.search("reads in.db from 2026-05-02.* up to but not including 2026-05-03", chosen.log("query"))
    assert [bound[:10] for bound in dag.asset_events[-1]["extra"]["window"]] == ["2026-05-02", "2026-05-03"]

    both, unasked = (
        dag.trigger({"from": "2026-05-01"}, "2026-06-02T10:00:00Z", **may_2),
        dag.trigger({}, "2026-06-03T10:00:00Z"),
    )
    assert both.wait() == "failed"
    assert 'Leave it out, or else "From", "To" and "Full".' in both.log("query")
    assert unasked.counts == (3, 3, 0)
    assert "It follows the cursor, and not the Data Interval." in unasked.log("query")
