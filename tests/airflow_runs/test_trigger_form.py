"""Manual runs, which here have no logical date, and the form that starts them."""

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
    assert set(dag.details["params"]) == {"town", "from", "to", "full", "file"}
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
    assert outside.wait() == "failed"
    assert "is not in the source's own folder" in outside.log("query")
    assert "private.csv is not in the source" in outside.report
    assert dag.sql("SELECT id FROM t") == [("2",)]
