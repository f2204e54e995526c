"""The scheduler's loop: the I/O around the policy."""
