"""Python functions as jobs. Every such job imports this package, so it imports nothing itself."""
