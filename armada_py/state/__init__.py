"""Jobs, runs, queues and executors, and the fold that is the only way to change them."""
