"""Random changes to batches, each decided by a seed alone."""
