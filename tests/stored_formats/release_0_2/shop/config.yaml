params: {rate: 2}
source: {database: in.db, tables: "*", cursor: seen, lookback: 0}
load: {database: out.db, deletes: follow}
report: {keep_days: 36500}
tables:
  buyer:
    validate: {rules: {mail: email}}
  bill:
    map: {mapping: {doubled: {expr: total * $rate, type: "decimal(9,0)"}}}
    load: {children: {bill_line: lines}}
  price:
    load: {mode: history, version: seen}
