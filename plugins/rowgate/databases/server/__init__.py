"""What MySQL and PostgreSQL have in common as sources and targets."""
