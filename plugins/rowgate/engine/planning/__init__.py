"""Deciding what a run reads, from the config, the request and the earlier loads."""
