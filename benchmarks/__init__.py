"""Comparisons with peers, and the scripts behind the figures in docs/. Run `python -m benchmarks`."""
