"""Compiling a config into a list of tables, each with its steps and its load policy."""
