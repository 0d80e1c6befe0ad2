"""The ways to treat the stored rows that a delivery lacks."""
