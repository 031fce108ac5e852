"""A user's simulator in the loop: running it, and correcting designs by what it finds."""

from diagcfm.simulation.loop import confirm
from diagcfm.simulation.runner import Runner, Simulator

__all__ = ["Runner", "Simulator", "confirm"]
