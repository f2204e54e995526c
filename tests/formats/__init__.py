"""Samples of every stored format, as each release wrote them."""
