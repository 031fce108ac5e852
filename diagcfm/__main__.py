"""`python -m diagcfm` is the diagcfm command."""

from diagcfm.cli import main

main()
