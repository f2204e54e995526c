"""The log: its protocol, its adapters, its portable file, and the loop that folds it."""
