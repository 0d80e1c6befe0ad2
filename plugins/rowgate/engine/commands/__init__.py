"""What starts work: a run in one process, Airflow's tasks, a dry run and `verify`."""
