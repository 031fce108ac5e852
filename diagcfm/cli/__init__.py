"""The diagcfm command. Each command imports what it needs when it runs, so that --help is quick."""

import io
import sys
import warnings
from collections.abc import Sequence

import typer

from diagcfm.cli.coat import coat
from diagcfm.cli.demo import demo
from diagcfm.cli.design import design
from diagcfm.cli.fit import fit
from diagcfm.cli.models import evaluate, info, predict
from diagcfm.cli.options import BAD_INPUT
from diagcfm.errors import InputError

__all__ = ["main"]

_OUT_OF_MEMORY = 1

app = typer.Typer(
    help="Ranked, diverse designs that meet a specification, or an honest no.",
    epilog="Exit status: 0 done, 2 bad input, 3 abstained on at least one spec.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (fit, design, predict, evaluate, coat, demo, info):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may not exist in the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain(f"Warning: {message}", "yellow")
            app(arguments, prog_name="diagcfm")
    except InputError as error:
        _complain(f"Error: {error}", "red")
        sys.exit(BAD_INPUT)
    except MemoryError:
        _complain("Error: out of memory. Use fewer rows, specs or designs.", "red")
        sys.exit(_OUT_OF_MEMORY)


def _complain(message: str, style: str) -> None:
    from diagcfm.cli.terminal import note

    note(message, style)
