"""The server for a Python script. It runs inside the tool's own interpreter, so it imports only compiled modules."""

REPORTS, REPORT_BYTES = 8, 1 << 17
"""Commands take turns at that many slots of a shared file. Each lists its imports, and the texts that it compiled."""


class Impure(BaseException):
    """An import does or sees something that is one command's own. No `except Exception` of the tool's may hide it."""
