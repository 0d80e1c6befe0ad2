"""A run under way: reading the source, staging batches and keeping the summary."""
