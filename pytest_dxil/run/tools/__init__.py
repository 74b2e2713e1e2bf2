"""Serves a command in process, with one module for each command."""
