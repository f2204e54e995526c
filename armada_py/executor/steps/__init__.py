"""What a process executor does around a run: storage, ports, hooks, health checks, restarts and errands."""
