"""Tools that are loaded once for each worker, and forked for each command.

A server is the real tool, stopped before it has seen anything that is one command's own: before `main` for a native
one, and after the script's first imports for one in Python. It never runs a command itself, so nothing passes from one
command to the next. Its loading is watched, and a tool is refused if that does anything not known to be harmless.
"""

OWN_VARIABLES = ("LIT_CURRENT_TESTCASE", "PWD", "OLDPWD", "_")
"""Their values may differ between the commands of one server, so they are hidden from a tool while it loads."""

TEMPORARY = "/Output/"
"""What the path of lit's `%t` holds."""


def shim_edition() -> str:
    """Name the shim's sources. setup.py builds the name into it, since in a checkout they can change after that."""
    import zlib  # A Python tool's server imports this module, and starts while a test waits.
    from pathlib import Path

    sources = sorted(Path(__file__).with_name("shim").glob("*.[ch]"))
    return f"shim-edition-{zlib.crc32(b''.join(path.read_bytes() for path in sources)):08x}"
