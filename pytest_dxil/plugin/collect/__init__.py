"""Finds the tests: in lit suites, in GoogleTest binaries, and in files that have no config."""
