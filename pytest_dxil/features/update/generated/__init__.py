"""Checks that a generator wrote, which are written again from the output."""
