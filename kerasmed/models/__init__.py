"""Functional builders, one file a network."""
