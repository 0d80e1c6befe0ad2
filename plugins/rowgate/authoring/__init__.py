"""Help with writing a config: a first draft, a check of it, and a schema for editors."""
