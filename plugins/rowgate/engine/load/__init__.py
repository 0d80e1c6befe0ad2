"""The load step: one transaction for all the tables of a run."""
