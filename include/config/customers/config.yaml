# yaml-language-server: $schema=../../../docs/config.schema.json
description: Copies the shop's customers into a local table for the support team
schedule: "@daily"
airflow: {queue: sqlite} # matters only on Celery, where one worker must hold the SQLite file

source:
  connection: shop # MySQL. The demo points it at a SQLite file built from shop.sql.
  query: SELECT id, first_name, last_name, email_address, country_code, signup_date FROM customers

validate:
  rules:
    id: required|integer
    firstName: {path: $.first_name, rule: required}
    lastName: {path: $.last_name, rule: required}
    email: {path: $.email_address, rule: required|email}
    country: {path: $.country_code, rule: required|alpha|size:2}
    joined: {path: $.signup_date, rule: required|date}

map:
  mapping:
    customer_id: $.id
    full_name: {expr: "firstName & ' ' & lastName"}
    email: {path: $.email, transformer: lowercase}
    region: {path: $.country, transformer: uppercase}
    created_at: {expr: utc()}
    updated_at: {expr: utc()}

load:
  database: support.db
  table: customers
  key: [customer_id]
  keep: [created_at] # a rerun updates every other column

report:
  to: [data-team@example.com]
