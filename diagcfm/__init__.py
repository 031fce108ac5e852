"""Ranked, diverse designs that meet a specification, or an honest no."""
