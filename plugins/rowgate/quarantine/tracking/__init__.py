"""What a run does to the quarantine: rows open, close and are tried again."""
