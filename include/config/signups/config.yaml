# yaml-language-server: $schema=../../../docs/config.schema.json
description: Lets only complete sign-ups from adults into the members table
airflow: {queue: sqlite} # matters only on Celery, where one worker must hold the SQLite file

source:
  file: signups.json

validate:
  rules: # a field with no rule, such as `referrer`, is left out
    name: required
    email: required|email
    age: required|integer|min:18
    fee: required|numeric|min:0
    starts_on: required|date
  # max_rejected: 0 # would load nothing if any row is bad

load:
  database: club.db
  table: members
  key: [email]
