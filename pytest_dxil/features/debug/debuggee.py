"""`python -m` this with LIBRARY, a command of DXC's and its arguments: runs that command in this very process.

It is what a debugger starts where there is only DXC's library, and no executable.
"""

from __future__ import annotations

import os
import sys

from pytest_dxil.dxc.child import run_job
from pytest_dxil.dxc.commands.run import Invocation, serve

COMMANDS = ("dxc", "dxopt", "dxv", "dxa", "dxr", "dxl")


def main(library: str, *argv: str) -> int:
    request = Invocation(argv[0], argv, sys.stdin.buffer.read())
    (exit_code, stdout, stderr), _ = run_job(library, os.getcwd(), serve, (request,))
    sys.stdout.buffer.write(stdout)
    sys.stderr.buffer.write(stderr)
    return int(exit_code)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
