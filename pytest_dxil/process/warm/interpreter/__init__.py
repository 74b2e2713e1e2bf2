"""The server for a Python script. It runs inside the tool's own interpreter, so it imports only compiled modules."""

# Its first reply to a request.
FORKING, STALE, SPOILT = range(3)


class Impure(BaseException):
    """An import does or sees something that is one command's own. No `except Exception` of the tool's may hide it."""
