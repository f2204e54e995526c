"""Reading a recorded log with the real fold."""
