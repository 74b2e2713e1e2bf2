"""The `UTC_ARGS:` of LLVM's scripts, and which parts of a line they turn into variables or wildcards under those."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NoReturn

from pytest_dxil.checks import Value
from pytest_dxil.checks.ir import NAME, metadata_nodes
from pytest_dxil.checks.render import Pieces, Verbatim, substitute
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


_ENDS = r"(?=[,\s()}\]]|$)"
_NUMBERED = r"(?:(?P<attachment>![\w.]+) )?(?P<node>!\d+)|(?P<sigil>[#@])(?P<number>\d+)"
_LOCAL = rf"%(?P<local>{NAME})"
_BLOCK = rf"label %(?P<target>{NAME})|^(?P<block>{NAME}):"
_ATTACHMENT_NAMES = {
    "!dbg": "DBG",
    "!DIAssignID": "DIASSIGNID",
    "!prof": "PROF",
    "!tbaa": "TBAA",
    "!tbaa.struct": "TBAA_STRUCT",
    "!range": "RNG",
    "!llvm.loop": "LOOP",
    "!llvm.access.group": "ACC_GRP",
}
_FUNCTION_ATTACHMENTS = re.compile(r"(?:!(?!dbg\b)[a-zA-Z_]\w*(?:\s+!\d+)?\s*)+")
_PRODUCER = re.compile(r'(?<=")(?P<vendor>[^"]* |)\w+ version (?P<version>[\d.]+[^" ]*(?: \([^)]+\))?)')
_SOURCE_FILE = re.compile(r'!DIFile\(filename: "(?P<folder>[^"]+/|)[^/"]+", directory: (?P<directory>".+")')


def _blur_groups(match: re.Match[str]) -> Pieces:
    pieces: Pieces = []
    done = match.start()
    for group in match.re.groupindex:
        pieces += [match.string[done : match.start(group)], Value(match[group], ".*")]
        done = match.end(group)
    return [*pieces, match.string[done : match.end()]]


def _with_captures_filled_in(match: re.Match[str]) -> Pieces:
    captured = iter(match.groups(""))
    return [Value(match[0], re.sub(r"\(.*?\)", lambda _: re.escape(next(captured, "")), match.re.pattern))]


class UtcValues:
    """For one module's output."""

    def __init__(self, output: str, options: argparse.Namespace) -> None:
        self._options = options
        self._nodes = metadata_nodes(output) if options.version >= 6 else {}
        blocks = f"{_BLOCK}|" if options.version >= 5 else ""
        self._in_function = re.compile(f"(?:{blocks}{_LOCAL}|{_NUMBERED}){_ENDS}")
        self._in_global = re.compile(rf"(?:(?P<node>!\d+)|(?P<sigil>(?<=attributes )#|@)(?P<number>\d+)){_ENDS}")

    def replace_names(self, pieces: Pieces) -> Pieces:
        for regex in self._options.replace_value_regex:
            pieces = substitute(pieces, regex, _with_captures_filled_in)
        return pieces

    def function(self, signature: str, body: Sequence[str], preserve_names: bool) -> tuple[Pieces, list[Pieces]]:
        start: Pieces = [signature]
        if self._options.check_globals == "none":
            start = substitute(start, _FUNCTION_ATTACHMENTS, lambda match: [Value(match[0], ".*")])
        lines = [start, *(self.replace_names([line] if line else []) for line in body)]
        if not preserve_names:
            affixes = _common_affixes(
                match for line in (signature, *body) for match in self._in_function.finditer(line)
            )
            lines = [substitute(line, self._in_function, lambda match: self._value(match, affixes)) for line in lines]
        return lines[0], lines[1:]

    def global_line(self, line: str) -> Pieces:
        pieces: Pieces = [line]
        if any(re.match(f"@(?:{regex.pattern}) = ", line) for regex in self._options.global_hex_value_regex):
            pieces = substitute(pieces, re.compile(r"\b(i\d+ )(\d+)"), _in_hex)
        for unstable in (_PRODUCER, _SOURCE_FILE):
            pieces = substitute(pieces, unstable, _blur_groups)
        if self._options.preserve_names:
            return pieces
        return substitute(pieces, self._in_global, lambda match: self._value(match, {}))

    def _value(self, match: re.Match[str], affixes: dict[str, tuple[str, str]]) -> Pieces:
        groups = match.groupdict()
        if node := groups["node"]:
            stem = _ATTACHMENT_NAMES.get(groups.get("attachment") or "", "META")
            name = (self._tbaa_type(node) if stem == "TBAA" else "") + stem + node[1:]
            return [match[0].removesuffix(node), Value(node, "![0-9]+", name, shared=True)]
        if sigil := groups["sigil"]:
            name = ("ATTR" if sigil == "#" else "GLOB") + groups["number"]
            return [sigil, Value(groups["number"], "[0-9]+", name, sigil, shared=True)]
        before, name, after = _local(match)
        inside_before, inside_after = affixes[name]
        variable = self._local_name(name, "TMP" if groups["local"] else "BB")
        value = Value(inside_before + name + inside_after, f"{inside_before}.*{inside_after}", variable)
        return ["" if inside_before else before, value, "" if inside_after else after]

    def _local_name(self, name: str, stem: str) -> str:
        if name.isdigit():
            name = stem + name
        elif re.fullmatch(rf"{stem}\d+", name, re.IGNORECASE):
            name = self._options.prefix_filecheck_ir_name + name
        return re.sub(r"\W", "_", re.sub(r"^\.", "dot", name)).upper()

    def _tbaa_type(self, tag: str) -> str:
        """Return the type that an access tag is for, which its name says from version 6 on."""
        access = re.search(r"\{!\d+, (!\d+)", self._nodes.get(tag, ""))
        named = access and re.search(r'= !\{!"([^"]*)"', self._nodes.get(access[1], ""))
        if not named:
            return ""
        name = named[1].replace("omnipotent char", "char")
        if name.startswith("any"):
            name = "anyptr"
        elif pointee := re.fullmatch(r"p\d+ (.*)", name):
            name = pointee[1] + "ptr"
        return re.sub(r"\W", "_", name).upper() + "_"


def _in_hex(match: re.Match[str]) -> Pieces:
    return [match[1], Verbatim(match[2], f"[[#{int(match[2]):#x}]]")]


def _local(match: re.Match[str]) -> tuple[str, str, str]:
    groups = match.groupdict()
    if groups["local"]:
        return "%", groups["local"], ""
    return ("label %", groups["target"], "") if groups["target"] else ("", groups["block"], ":")


def _common_affixes(matches: Iterator[re.Match[str]]) -> dict[str, tuple[str, str]]:
    """Return what is around each name everywhere, and so goes in its variable: `[[X:%.*]]`, but `%[[LOOP:.*]]`."""
    affixes: dict[str, tuple[str, str]] = {}
    for match in matches:
        if not (match["node"] or match["sigil"]):
            before, name, after = _local(match)
            seen = affixes.get(name, (before, after))
            affixes[name] = (before if before == seen[0] else "", after if after == seen[1] else "")
    return affixes
