"""The quarantine's files, and what makes a row the same row in a later run."""
