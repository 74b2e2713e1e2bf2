"""Runs a parsed script and gives its transcript."""
