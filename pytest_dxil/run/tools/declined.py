"""How a tool of ours leaves a command to its executable."""


class Declined(Exception):
    """Raised while a tool is sought or runs, before any side effect. The argument says why, and `-v` shows it."""
