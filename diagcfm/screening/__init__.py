"""Specs, proposing, refining, calibration and selection."""
