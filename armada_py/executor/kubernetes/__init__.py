"""Runs leased jobs as pods of one Kubernetes cluster. It needs the `kubernetes` extra."""
