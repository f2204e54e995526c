"""The whole system in one process, on a virtual clock, under faults that one seed decides."""
