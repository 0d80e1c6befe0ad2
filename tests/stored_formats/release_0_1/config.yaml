source: {file: inbox/*.csv}
validate: {rules: {sku: required, qty: integer}}
load: {database: out.db, table: stock, mode: append}
