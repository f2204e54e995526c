"""Benchmarks: `python -m benchmarks.NAME` runs one, and `python -m benchmarks` runs them all."""
