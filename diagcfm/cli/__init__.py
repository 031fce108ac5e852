"""The diagcfm command."""
