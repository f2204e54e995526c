"""A batch job scheduler whose only source of truth is a message log."""
