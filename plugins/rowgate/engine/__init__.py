"""The one engine behind Airflow's tasks, `rowgate run`, the dry run and the pipes. See docs/architecture.md."""
