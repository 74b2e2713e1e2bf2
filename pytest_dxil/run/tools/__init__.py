"""Serves a command in process, where that gives exactly what its executable would."""
