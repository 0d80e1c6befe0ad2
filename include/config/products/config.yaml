# yaml-language-server: $schema=../../../docs/config.schema.json
description: Imports a supplier's price list from CSV
airflow: {queue: sqlite} # matters only on Celery, where one worker must hold the SQLite file

source:
  file: products.csv

validate:
  rules:
    sku: {path: $.SKU, rule: required|unique}
    name: {path: $.Product, rule: required}
    price: {path: $.Price, rule: required|numeric|min:0}
    stock: {path: "$['In stock']", rule: integer|min:0}

map:
  mapping:
    sku: $.sku # stays text, so 00412 keeps its zeros
    name: $.name
    price: {path: $.price, type: "decimal(8,2)"}
    stock: {path: $.stock, default: 0}

load:
  database: catalogue.db
  table: products
  key: [sku]
