"""Reading the rows that a target table holds, and comparing them with new ones."""
