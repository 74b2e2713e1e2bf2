"""Calls the C library from a server. Importing `ctypes` itself would add a third to a server's start."""

try:
    import _ctypes
except ImportError:
    _CALLS = {}
else:
    _CALLS = vars(_ctypes)


def call_libc(name: str, *arguments: int | bytes) -> int:
    """Do nothing on a Python that was built without ctypes."""
    return int(_CALLS["call_function"](_CALLS["dlsym"](_CALLS["dlopen"](None), name), arguments)) if _CALLS else -1
