"""Reads the `UTC_ARGS:` of a test that one of LLVM's `update_*_checks.py` scripts wrote."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Sequence
from typing import NoReturn

from pytest_dxil.errors import InputError

NEWEST_VERSION = 7

_SWITCHES = (
    "--function-signature",
    "--scrub-attributes",
    "--check-attributes",
    "--check-inst-comments",
    "--include-generated-funcs",
    "--extra_scrub",
    "--no_x86_scrub_mem_shuffle",
    # These do not change how checks look.
    "--force-update",
    "--no-generate-body-for-unused-prefixes",
    "--reset-variable-names",
    "--update-only",
    "--x86_extra_scrub",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def _regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text.strip('"'))
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regex: {error}") from None


def _parser() -> _Parser:
    parser = _Parser(add_help=False)
    for switch in _SWITCHES:
        parser.add_argument(switch, action="store_true")
    parser.add_argument("-p", "--preserve-names", action="store_true")
    parser.add_argument("--version", type=int, default=1)
    parser.add_argument("--tool")
    parser.add_argument("--function")
    parser.add_argument("--functions", nargs="+", type=_regex)
    for ignored in ("--default-march", "--clang-args"):
        parser.add_argument(ignored)
    for scrub, default in (("x86_scrub_sp", True), ("x86_scrub_rip", False)):
        parser.add_argument(f"--{scrub}", action="store_true", default=default)
        parser.add_argument(f"--no_{scrub}", action="store_false", dest=scrub)
    parser.add_argument("--prefix-filecheck-ir-name", default="")
    parser.add_argument("--check-globals", nargs="?", const="all", choices=["none", "smart", "all"])
    parser.add_argument("--enable", dest="enabled", action="store_true", default=True)
    parser.add_argument("--disable", dest="enabled", action="store_false")
    parser.add_argument("--filter", dest="filters", action="append", type=lambda text: (True, _regex(text)))
    parser.add_argument("--filter-out", dest="filters", action="append", type=lambda text: (False, _regex(text)))
    parser.add_argument("--filter-out-after", action="append", type=_regex)
    for option in ("--replace-value-regex", "--global-value-regex", "--global-hex-value-regex"):
        parser.add_argument(option, nargs="+", type=_regex, default=[])
    return parser


def options_by_line(lines: Sequence[str]) -> list[argparse.Namespace]:
    """Return the options in force at each line: every `UTC_ARGS:` adds to those before it."""
    parser = _parser()
    words: list[str] = []
    found: list[argparse.Namespace] = []
    for number, line in enumerate(lines, 1):
        if found and "UTC_ARGS:" not in line:
            found.append(found[-1])
            continue
        try:
            words += shlex.split(line.partition("UTC_ARGS:")[2])
            options = parser.parse_args(words)
        except ValueError as error:
            raise InputError(f"cannot follow UTC_ARGS: {error}", line=number) from None
        if options.version > NEWEST_VERSION:
            cause = (
                f"update_test_checks.py --version {options.version} is newer than {NEWEST_VERSION}, the last we know"
            )
            raise InputError(cause, line=number)
        options.function_signature |= options.version >= 2
        options.check_globals = options.check_globals or ("smart" if options.version >= 4 else "none")
        found.append(options)
    return found
