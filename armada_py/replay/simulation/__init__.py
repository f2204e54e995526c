"""The real fold and policy on a virtual clock, with executors that only wait."""
