"""Amyloid PET grading."""
