"""The steps that check and reshape batches. They know no database."""
