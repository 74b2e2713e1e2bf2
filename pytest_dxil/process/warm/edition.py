"""Names the shim's sources. setup.py builds the name into the shim, since in a checkout they can change after that."""

import os
import zlib
from pathlib import Path


def shim_edition() -> str:
    sources = sorted(Path(os.path.dirname(__file__), "shim").glob("*.[ch]"))
    return f"shim-edition-{zlib.crc32(b''.join(path.read_bytes() for path in sources)):08x}"
