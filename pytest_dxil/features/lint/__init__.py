"""Finds tests that pass and check less than they seem to."""
