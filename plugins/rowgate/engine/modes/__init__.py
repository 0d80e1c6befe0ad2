"""The load modes: how good rows are written, and which stored rows are removed."""
