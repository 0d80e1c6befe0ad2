"""What `rowgate check` says of `after`."""

import pytest

PLAIN = "source: {file: in.csv}\nload: {database: out.db, table: t, key: [id]}\n"


@pytest.mark.parametrize(
    ("own", "others", "problem"),
    [
        ("[a, b]", {"a": "after: b", "b": ""}, None),
        ("a", {"a": "after: [b]", "b": "after: a"}, None),  # their circle is their own mistake
        ("a", {"a": "half an edit: ["}, None),
        ("order", {"orders": ""}, ':3: after: there is no pipeline "order" beside this one. Did you mean "orders"?'),
        ("pipeline", {}, ":3: after: this makes a circle, pipeline after pipeline."),
        ("a", {"a": "after: [c, 7]", "7": "after: pipeline", "c": ""}, "pipeline after a after 7 after pipeline."),
    ],
)
def test_an_unknown_name_and_a_circle_are_config_errors(project, own, others, problem):
    project.config(f"{PLAIN}after: {own}")
    for name, line in others.items():
        project.write(f"../{name}/config.yaml", PLAIN + line)

    result = project.cli("check", ".")

    assert result.exit == (2 if problem else 0)
    assert (problem or "") in " ".join(result.stderr.split())


def test_a_pipeline_that_reads_windows_needs_a_schedule_as_well(project):
    project.write("../a/config.yaml", PLAIN)
    project.config(PLAIN.replace("in.csv", "'{window_start}.csv'") + "after: a")

    assert "takes them from its `schedule`" in " ".join(project.cli("check", ".").stderr.split())
