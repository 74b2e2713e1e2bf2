"""What `dxil-trace`, `dxil-reduce` and `dxil-extract` share: options, DXC's library, and the ways to end."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pytest_dxil.compilers.dxc_drivers import InProcess
from pytest_dxil.dxc.locate import choose, refuse_demo_in_checkout
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError

SECONDS = 20.0
_MOST_SECONDS = 86400


def parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=SECONDS,
        help=f"a compile that takes longer counts as a hang (default: {SECONDS:g})",
    )
    parser.add_argument("--dxc-library", metavar="FILE", help="use this libdxcompiler (default: $DXC_LIBRARY)")
    end = argv.index("--") if "--" in argv else len(argv)  # How argparse treats `--` differs between versions.
    arguments, unknown = parser.parse_known_args(argv[:end])
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)} (the compiler's options go after --)")
    if not 0 < arguments.timeout <= _MOST_SECONDS:
        parser.error(f"--timeout must be above 0, and at most {_MOST_SECONDS}")
    arguments.options = list(argv[end + 1 :])
    return arguments


def open_session(library: str | None) -> Session:
    return Session(choose(library or os.environ.get("DXC_LIBRARY"), shutil.which("dxc")))


@contextlib.contextmanager
def opened(arguments: argparse.Namespace, file: str | Path) -> Iterator[InProcess]:
    """`file` is what the compiler is for. It is refused if that is in DXC's tree, and nobody chose the library."""
    with contextlib.closing(open_session(arguments.dxc_library)) as session:
        refuse_demo_in_checkout(session.choice, os.fspath(file))
        yield InProcess(session, seconds=getattr(arguments, "timeout", None))


def run(name: str, work: Callable[[], None]) -> int:
    """Return the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        work()
        sys.stdout.flush()
    except InputError as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains again as it exits.
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
