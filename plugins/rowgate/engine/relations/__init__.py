"""Foreign keys: the order of the tables, rows that lack a parent, and the order of deletes."""
