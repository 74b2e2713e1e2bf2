"""`dxil-db`: generates files from the DXIL database, shows its entries, and refreshes generated regions."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_dxil import user_files
from pytest_dxil.dxil import load, rendering
from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically

if TYPE_CHECKING:
    from pytest_dxil.dxil.regions import Refreshed


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        code: int = args.run(args)
    except InputError as error:
        return _complain(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails again.
        return 1
    except KeyboardInterrupt:
        return 130
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dxil-db", description="The DXIL database and what is generated from it.")
    commands = parser.add_subparsers(required=True, metavar="{gen,show,update}")

    kinds = "\n".join(f"  {name:13}{kind.summary}" for name, kind in rendering.KINDS.items())
    gen = commands.add_parser(
        "gen", help="generate a file", epilog=f"kinds:\n{kinds}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    gen.add_argument("kind", metavar="KIND")
    gen.add_argument("-o", "--output", metavar="FILE", help="write here, not to standard output")
    gen.add_argument("--html", action="store_true", help="give docs-spec as HTML, as -o NAME.html does")
    gen.set_defaults(run=_gen)

    show = commands.add_parser("show", help="describe an operation, a pass, a validation rule or an intrinsic")
    show.add_argument("name", metavar="NAME", help="a name in any case, an opcode, or a class such as dx.op.unary")
    show.set_defaults(run=_show)

    update = commands.add_parser("update", help="refresh generated regions; this runs the Python in the files' tags")
    update.add_argument("files", nargs="+", metavar="FILE")
    update.add_argument("--formatter", metavar="COMMAND", help="default: dxil_formatter of the files' pytest config")
    update.set_defaults(run=_update)

    source_help = "read this DXC checkout, not the shipped data (default: HLSL_SRC_DIR)"
    parser.add_argument("--dxc-source", metavar="DIR", help=source_help)
    for command in (gen, show, update):
        command.add_argument("--dxc-source", metavar="DIR", default=argparse.SUPPRESS, help=source_help)
    return parser


def _gen(args: argparse.Namespace) -> int:
    text = rendering.generate(args.kind, load(args.dxc_source))
    if args.html and not args.kind.startswith("docs-"):
        raise InputError(f"--html is for docs-spec, and {args.kind} is C++")
    if args.kind == "docs-spec" and (args.html or (args.output or "").lower().endswith((".html", ".htm"))):
        text = rendering.rst_to_html(text)
    if args.output in (None, "-"):
        _print(text)
    else:
        _write(args.output, text.encode())
    return 0


def _show(args: argparse.Namespace) -> int:
    _print(rendering.show(load(args.dxc_source), args.name))
    return 0


def _update(args: argparse.Namespace) -> int:
    from pytest_dxil.dxil import regions

    folder, settings = _pytest_settings(args.files)
    source = args.dxc_source
    if not source and settings.get("dxc_source"):
        source = os.path.join(folder, os.path.expanduser(settings["dxc_source"]))
    if args.formatter is None:
        formatter = regions.Formatter(settings.get("dxil_formatter", ""), folder)
    else:
        formatter = regions.Formatter(args.formatter, os.getcwd())
    results, faults = [], {}
    for path in {os.path.realpath(path): path for path in args.files}.values():
        try:
            results.append(regions.refresh(path, source, formatter))
        except InputError as error:
            faults[str(error)] = error  # A bad checkout is every file's fault, and is told once.
    if faults:
        for fault in faults.values():
            _complain(fault)
        print("dxil-db: no file was changed", file=sys.stderr)
        return 2
    _write_all([each for each in results if each.new != each.old])
    for each in results:
        state = "updated" if each.new != each.old else "up to date" if each.regions else "no generated regions"
        _print(f"{each.path}: {state}\n")
    return 0


def _pytest_settings(files: list[str]) -> tuple[str, dict[str, str]]:
    """Return the folder and the keys of the config that `pytest FILES` would read, so that both agree on the text."""
    import pytest

    from pytest_dxil.plugin.private import read_ini

    try:
        folder, values = read_ini([Path(os.path.abspath(file)) for file in files])
    except (pytest.UsageError, pytest.fail.Exception, OSError, UnicodeError) as error:
        raise InputError(f"cannot read pytest's config: {error}") from None
    return str(folder), values


def _write_all(changed: list[Refreshed]) -> None:
    """Write every file, or else none."""
    for count, each in enumerate(changed):
        try:
            user_files.replace(each.path, each.new, seen=each.old)
        except InputError:
            for written in changed[:count]:
                user_files.replace(written.path, written.old, seen=written.new)
            raise


def _write(path: str, data: bytes) -> None:
    target = Path(path)
    try:
        if not target.is_file() or target.read_bytes() != data:
            write_atomically(path, data)
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", path) from None


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()


def _complain(error: InputError) -> int:
    print(f"dxil-db: error: {error}", file=sys.stderr)
    return 2
