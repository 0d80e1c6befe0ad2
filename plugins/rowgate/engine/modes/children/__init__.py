"""`load.children`: list fields as rows of other tables."""
