"""Showing the quarantine to people, and recording their corrections."""
