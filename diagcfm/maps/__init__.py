"""Forward maps for other optimizers. `diagcfm.maps.pymoo` and `diagcfm.maps.botorch` hold the adapters."""

from diagcfm.maps.base import ForwardMap

__all__ = ["ForwardMap"]
