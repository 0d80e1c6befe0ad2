-- A made-up shop, with three bad rows. It loads into SQLite and MySQL alike.
CREATE TABLE customers (
  id INTEGER PRIMARY KEY,
  first_name VARCHAR(60),
  last_name VARCHAR(60),
  email_address VARCHAR(120),
  country_code VARCHAR(3),
  signup_date DATETIME
);

INSERT INTO customers VALUES
  (101, 'Ines', 'Carvalho', 'ines.carvalho@example.com', 'PT', '2026-01-08 09:14:00'),
  (102, 'Tomasz', 'Wrona', 'T.Wrona@Example.org', 'pl', '2026-01-19 17:40:00'),
  (103, 'Ngozi', 'Eze', 'ngozi.eze at example.com', 'NG', '2026-02-02 11:05:00'),
  (104, 'Siobhan', 'O''Rourke', 'siobhan@example.net', 'IE', '2026-02-14 08:30:00'),
  (105, 'Haruto', NULL, 'haruto@example.com', 'JP', '2026-03-03 22:51:00'),
  (106, 'Maren', 'Lindqvist', 'maren.lindqvist@example.org', 'SE', '2026-03-27 13:00:00'),
  (107, 'Dario', 'Conti', NULL, 'ITA', '2026-04-11 06:45:00'),
  (108, 'Farah', 'Haddad', 'farah.haddad@example.com', 'JO', '2026-05-06 15:20:00');

-- The `shop` example copies these too. Order 9003 and its line belong to customer 103, whose address is bad.
CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER NOT NULL,
  placed_on DATE NOT NULL,
  FOREIGN KEY (customer_id) REFERENCES customers (id)
);

CREATE TABLE order_lines (
  order_id INTEGER NOT NULL,
  line INTEGER NOT NULL,
  product VARCHAR(60) NOT NULL,
  quantity INTEGER NOT NULL,
  PRIMARY KEY (order_id, line),
  FOREIGN KEY (order_id) REFERENCES orders (id)
);

INSERT INTO orders VALUES (9001, 101, '2026-02-11'), (9002, 104, '2026-03-05'), (9003, 103, '2026-03-18');

INSERT INTO order_lines VALUES
  (9001, 1, 'Enamel mug', 4),
  (9001, 2, 'Bread knife', 1),
  (9002, 1, 'Linen tea towel', 2),
  (9003, 1, 'Enamel mug', 6);
