"""The error that bad input raises, and how its messages quote that input."""

__all__ = ["InputError", "shown"]

_LONGEST_SHOWN = 80


class InputError(ValueError):
    """A table, spec, file or array that diagcfm cannot use. The message names the cause."""


def shown(value: object) -> str:
    """Any value for a message: cut short if it is long, and in quotes if it is text."""
    try:
        text = str(value)
    except ValueError:  # Python refuses to print a whole number of thousands of digits.
        return "a number too long to print"
    if len(text) > _LONGEST_SHOWN:
        text = text[: _LONGEST_SHOWN - 3] + "..."
    return repr(text) if isinstance(value, str) else text
