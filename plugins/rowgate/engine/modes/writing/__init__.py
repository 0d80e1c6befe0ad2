"""The ways to put good rows into a table."""
