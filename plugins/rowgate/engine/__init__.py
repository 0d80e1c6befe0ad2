"""The engine: query, validate, map, load and report.

`runner` chains the steps in one process, and `tasks` runs each on its own, with batches passing through staging.
"""
