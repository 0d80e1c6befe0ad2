"""Loads the good rows and explains the bad ones.

Airflow imports this file while its own configuration is still loading, so it imports nothing.
"""
