"""PostgreSQL as a source and a target."""
