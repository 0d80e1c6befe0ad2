source: {file: inbox/*.csv}
validate: {rules: {sku: required, qty: integer}}
load: {database: out.db, table: sale, mode: append}
report: {keep_days: 36500}
