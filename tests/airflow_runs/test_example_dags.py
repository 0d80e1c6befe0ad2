"""The examples under include/config, as DAG runs."""

STEPS = ["query", "validate", "map", "load", "report", "cleanup"]


def test_customers_runs_on_its_schedule_and_mails_the_rejected_rows(airflow, airflow_mail):
    dag = airflow.dag("customers")
    run = dag.scheduled_run()

    assert run.counts == (8, 5, 3)
    assert run.states == dict.fromkeys(STEPS, "success")
    assert dag.sql("SELECT customer_id, full_name, email, region FROM customers", "support.db") == [
        (101, "Ines Carvalho", "ines.carvalho@example.com", "PT"),
        (102, "Tomasz Wrona", "t.wrona@example.org", "PL"),
        (104, "Siobhan O'Rourke", "siobhan@example.net", "IE"),
        (106, "Maren Lindqvist", "maren.lindqvist@example.org", "SE"),
        (108, "Farah Haddad", "farah.haddad@example.com", "JO"),
    ]
    mail = airflow_mail.to("data-team@example.com")[0]
    assert mail["Subject"] == "customers: 3 of 8 rows rejected"
    assert "The email_address format is invalid." in mail.get_body().get_content()
    assert "Ines" not in str([run.xcom(step) for step in STEPS[:4]])


def test_products_imports_a_csv_and_leaves_no_batches(airflow):
    dag = airflow.dag("products")

    assert dag.trigger().counts == (7, 5, 2)
    assert dag.sql("SELECT * FROM products ORDER BY sku", "catalogue.db") == [
        ("00412", "Enamel mug", 8.5, 120),
        ("00413", "Teapot, 1.2 litres", 24, 35),
        ("00520", 'Cake tin, 9" round', 12.75, 0),
        ("00630", "Linen tea towel", 6.2, 300),
        ("00745", "Bread knife", 31.9, 22),
    ]
    assert list((airflow.home / "rowgate/products/batches").iterdir()) == []


def test_signups_lets_only_good_records_in(airflow):
    dag = airflow.dag("signups")

    assert dag.trigger().counts == (7, 3, 4)
    assert dag.sql("SELECT * FROM members ORDER BY starts_on", "club.db") == [
        ("Leila Farouk", "leila@example.com", 31, 45.5, "2026-09-01"),
        ("Zoë Brandt", "zoe@example.net", 58, 60, "2026-09-15"),
        ("Anh Dao", "anh@example.com", 44, 0, "2026-10-01"),
    ]


def test_shop_copies_every_table_and_an_order_waits_for_its_customer(airflow):
    dag = airflow.dag("shop")

    assert dag.trigger().counts == (15, 12, 3)
    assert dag.sql("SELECT id FROM orders ORDER BY id", "copy.db") == [(9001,), (9002,)]
    assert dag.sql("SELECT count(*) FROM order_lines", "copy.db") == [(3,)]
    assert dag.sql("PRAGMA foreign_key_check", "copy.db") == []
