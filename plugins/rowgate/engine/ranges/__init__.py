"""Stretches of time and of ids: a run's request, windows and cursor values."""
