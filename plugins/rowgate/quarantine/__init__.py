"""The rejected rows that are still out, and the corrections that people make to them. All of it lives in staging."""
