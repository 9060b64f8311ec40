"""The embedded, simulated cohorts."""
