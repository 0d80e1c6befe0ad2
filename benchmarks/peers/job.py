"""What the peers' scripts share. Each takes a CSV path or a MySQL URI, the MySQL table's name, and the target.

A fourth argument, "later", says that the target has been loaded before.
"""

# The nearest that a pattern comes to the `email` rule.
EMAIL = r"^[A-Za-z0-9_%+-]+([.][A-Za-z0-9_%+-]+)*@([A-Za-z0-9-]+[.])+[A-Za-z]{2,}$"
REQUIRED = ["id", "first_name", "last_name", "email_address", "country_code", "signup_date"]
CLOCK = "%Y-%m-%dT%H:%M:%SZ"
TABLE = """CREATE TABLE customers
(customer_id INTEGER PRIMARY KEY, full_name TEXT, email TEXT, region TEXT, created_at TEXT, updated_at TEXT)"""
