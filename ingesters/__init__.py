"""The write side of each view: one projection to a file."""
