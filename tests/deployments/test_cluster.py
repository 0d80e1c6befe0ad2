"""Celery workers that share no folder, with staging in an S3 store. `make test-cluster` runs this."""

import json
from contextlib import closing

import pytest

from dev import ROOT
from dev.airflow_api import fetch
from dev.cluster import cluster
from dev.examples import copy_project
from dev.processes import program, run, wait_for

ROWS = 200_000

CONFIGS = {
    "orders": """
        airflow: {retries: 2, retry_delay: 1s}
        source:
          connection: shop
          query: SELECT id, code, email FROM orders
          partitions: {column: id, count: 4}
        validate:
          rules: {id: required|integer, code: unique, email: email}
        load: {connection: warehouse, table: orders, mode: append}
    """,
    "unpinned": """
        source: {file: ../products/products.csv}
        load: {database: out.db, table: products, key: [SKU]}
    """,
}


@pytest.fixture(scope="module")
def databases(server_of):
    with server_of("mysql").new_database() as shop, server_of("postgres").new_database() as warehouse:
        yield shop, warehouse


@pytest.fixture(scope="module")
def celery(tmp_path_factory, server_of, databases):
    folder, (shop, warehouse) = tmp_path_factory.mktemp("cluster"), databases
    project = copy_project(folder / "project")
    for name, config in CONFIGS.items():
        (project / "include/config" / name).mkdir()
        (project / "include/config" / name / "config.yaml").write_text(config)
    settings = {"AIRFLOW_CONN_SHOP": shop.uri, "AIRFLOW_CONN_WAREHOUSE": warehouse.uri}
    with server_of("postgres").new_database() as metadata, cluster(folder, project, metadata, settings) as running:
        yield running


def test_a_sqlite_target_is_refused_unless_it_is_pinned_to_a_queue(celery):
    unpinned, pinned = celery.airflow.dag("unpinned").trigger(), celery.airflow.dag("products").trigger()

    assert pinned.counts == (7, 5, 2)
    assert unpinned.wait() == "failed"
    assert "each worker would load a SQLite file of its own" in unpinned.report
    folder = celery.airflow.home.parent
    assert list(folder.glob("*/include/config/*/*.db")) == [folder / "worker-2/include/config/products/catalogue.db"]


def test_every_row_arrives_once_though_a_worker_is_killed_in_mid_run(celery, databases):
    shop, warehouse = databases
    shop.execute(
        "CREATE TABLE orders (id INT PRIMARY KEY, code INT, email VARCHAR(60))",
        f"SET cte_max_recursion_depth = {ROWS}",
        f"""INSERT INTO orders WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
            SELECT i, i, IF(i % 1000 = 500, 'nonsense', CONCAT('buyer', i, '@example.com')) FROM n""",
        f"UPDATE orders SET code = 1 WHERE id = {ROWS}",  # the last part repeats a value of the first
    )
    good = [(number,) for number in range(1, ROWS) if number % 1000 != 500]
    warehouse.execute("CREATE TABLE orders (id integer, code integer, email text)")

    with closing(warehouse.connect()) as holder:
        # The load gets as far as the last good row, and there it waits for this transaction.
        holder.execute(f"CREATE UNIQUE INDEX ON orders (id) WHERE id = {ROWS - 1}")
        holder.execute("BEGIN")
        holder.execute(f"INSERT INTO orders (id) VALUES ({ROWS - 1})")
        dag_run = celery.airflow.dag("orders").trigger()
        dag_run.wait_for_task("load", "running")
        wait_for(lambda: warehouse.rows("SELECT 1 FROM pg_locks WHERE NOT granted"), "the load to reach that row")
        killed = dag_run.get("/taskInstances/load")["hostname"]
        celery.workers[killed].stop()

    assert dag_run.counts == (ROWS, len(good), ROWS - len(good))
    assert warehouse.rows("SELECT id FROM orders ORDER BY id") == good
    assert dag_run.tries["load"] == 2
    assert dag_run.get("/taskInstances/load")["hostname"] != killed
    assert [task["task_id"] for task in dag_run.tasks].count("map") == 4
    assert {task["hostname"] for task in dag_run.tasks if task["map_index"] >= 0} == set(celery.workers)
    assert "The code has already been taken." in dag_run.report
    assert list(celery.airflow.home.parent.glob("*/rowgate")) == []  # no staging on any disk


def test_a_connection_type_is_left_to_its_provider_where_that_is_installed(celery):
    listed = json.loads(fetch(f"{celery.airflow.url}/ui/connections/hook_meta", token=celery.airflow.token))
    hooks = {kind["connection_type"]: kind["hook_class_name"] for kind in listed}

    assert [hooks[kind].partition(".")[0] for kind in ("postgres", "mysql")] == ["airflow", "rowgate"]
    assert "already registered" not in (celery.airflow.home / "api-server.log").read_text()


def test_the_compose_file_is_valid_checks_each_server_and_publishes_on_loopback_only():
    compose = program("docker-compose", "docker-compose")
    services = json.loads(run([compose, "config", "--format", "json"], cwd=ROOT))["services"]

    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
