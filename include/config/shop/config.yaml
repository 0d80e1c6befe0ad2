# yaml-language-server: $schema=../../../docs/config.schema.json
description: Keeps a copy of every table of the shop, with its keys
airflow: {queue: sqlite} # matters only on Celery, where one worker must hold the SQLite file

source: {connection: shop, tables: "*"} # the demo builds it from ../customers/shop.sql
load: {database: copy.db, deletes: follow}

tables: # optional: rules for single tables
  customers:
    validate:
      rules:
        email_address: email # a rejected customer's orders wait in quarantine, and load when the customer does
  order_lines:
    validate:
      rules:
        quantity: integer|min:1
