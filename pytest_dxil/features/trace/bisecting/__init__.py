"""Finds the pass behind a failed command of any compiler that we know, by running it with its own printing options."""
