"""What joins a run to the quarantine: corrections, retries and editing."""
