"""The error that bad input raises."""

__all__ = ["InputError"]


class InputError(ValueError):
    """A table, spec, file or array that diagcfm cannot use. The message names the cause."""
