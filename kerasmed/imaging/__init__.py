"""Geometry and intensity: orient, resample, register and scale."""
