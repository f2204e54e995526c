"""Real services for tests and benchmarks, on loopback: `python -m tests.rigs pulsar postgres -- CMD…`."""
