"""Ourselves against the best alternatives, side by side. `python -m benchmarks --help` lists them."""
