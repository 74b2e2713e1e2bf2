"""Limits that more than one package enforces. docs/limits.md lists them all."""

MAX_OUTPUT_BYTES = 256 << 20
"""Of one stream of one command, where we hold it in memory."""

MAX_REDIRECTED_BYTES = 2 << 30
"""Of a file that a RUN line redirects a process's output to."""

MAX_LINE_CHARACTERS = 1 << 20
"""Of one RUN line, at any point of its substitution."""

MAX_SUBSTITUTION_ROUNDS = 1000
"""Whatever the config's `recursiveExpansionLimit` allows."""

LIBRARY_CALL_SECONDS = 300.0
"""For one call into a compiler's library, in a test that has no timeout of its own."""


class LimitExceeded(Exception):
    """A command went past a stated limit. Its test fails, out of the reach of `not`, `||` and XFAIL."""
