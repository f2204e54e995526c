"""Runs leased jobs as local processes, and reports on them."""
