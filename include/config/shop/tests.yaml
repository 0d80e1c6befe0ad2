# Run these with `rowgate test shop`. They need no database.
a customer may have no address, but not a bad one:
  table: customers
  given:
    - {id: 107, first_name: Dario, email_address: null}
    - {id: 103, first_name: Ngozi, email_address: ngozi.eze at example.com}
  expect:
    - {id: 107, first_name: Dario}
  rejects: {2: email_address}

a line orders at least one:
  table: order_lines
  given:
    - {order_id: 9001, line: 1, quantity: 0}
  rejects: {1: quantity}
