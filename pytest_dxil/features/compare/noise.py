"""Blanks out what differs between any two builds or runs: versions, hashes, paths and addresses."""

from __future__ import annotations

import re
from collections.abc import Iterable

_PRODUCT = r"(?:clang version|flang version|LLVM version|LLD \d|dxc\(private\)|dxcoob|dxc \d)"
_BUILD = r"v?\d+(?:\.\d+)+[-+~\w.]*(?: ?\([^()\n]{0,200}\))*"
_MASKS = [
    (re.compile(pattern), text)
    for pattern, text in [
        (rf'"[^"\n]{{0,60}}{_PRODUCT}[^"\n]{{0,200}}"', '"<version>"'),
        (rf"(?:[A-Z]\w+ )?(?:(?:clang|flang|LLVM) version|LLD|dxc\(private\)|dxcoob) {_BUILD}", "<version>"),
        (rf"(?<![-.\w])(version:?) {_BUILD}", r"\1 <version>"),
        (r"(?<![\w.])v?\d+\.\d+\.\d+(?:git|-dev|-rc\d*)\b", "<version>"),
        (
            r"(?i)((?:hash|build.?id|[ug]uid|checksum|commit|revision)\W{1,4})(?:0x)?[0-9a-f][-0-9a-f]{6,}\b",
            r"\1<hash>",
        ),
        # A wide constant has `0x` before it, and a section's bytes have a key.
        (r"^(?!\s*(?:Content|Data):)(.*?)\b(?=\d*[a-f])(?:[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{32})\b", r"\1<hash>"),
        (r"\b0x(?:0000)?[5-7][0-9a-f]{11}\b(?<!0000)(?<!ffff)", "<address>"),
    ]
]
_PATH = re.compile(
    r"(?<![\w.>/\\)}*])(?:-[IL])?(?P<folder>(?:[A-Za-z]:)?(?:(?:/|\\\\?)[\w.+~@-]+)+(?:/|\\\\?))(?P<name>[\w.+~@-]+)"
)
_RANDOM_PART = re.compile(r"-[0-9a-f]{6,8}(?=\.|$)|-\d+$")
_FRAME = re.compile(r" *#?\d+ +(?:\S+ +)?0x[0-9a-fA-F]{16}\b")
# The rows of timers, whose order varies too, and a notice that depends on what lies beside DXC's library.
_DROPPED = re.compile(
    r' *\d+\.\d+ \( *\d+\.\d%\)| *Total Execution Time: |\{.{0,100}"ph": ?"X"|\{ ?"traceEvents"'
    r"|warning: DXIL(?:\.dll| signing library)"
)
_VALIDATOR = re.compile(r"^!dx\.valver = !\{(!\d+)\}\n", re.MULTILINE)
_LONGEST_MASKED = 20_000


class Noise:
    def __init__(self, own_folders: Iterable[str], compilers: Iterable[str]) -> None:
        """A path in `own_folders` is the same in both runs, so a difference in it is real."""
        self._own = tuple(own_folders)
        self._compilers = sorted({each for each in compilers if len(each) > 1}, key=len, reverse=True)

    def without(self, old: str, new: str) -> tuple[list[str], list[str]]:
        """A line that both have stays as it is, which is quicker and shows more."""
        sides = _without_validator(old).splitlines(), _without_validator(new).splitlines()
        masked = {line: self._masked(line) for line in set(sides[0]).symmetric_difference(sides[1])}
        has_stack = "Stack dump" in old or "Stack dump" in new
        gone = {line for line in masked if _DROPPED.match(line) or (has_stack and _FRAME.match(line))}
        old_lines, new_lines = ([masked.get(line, line) for line in side if line not in gone] for side in sides)
        return old_lines, new_lines

    def _masked(self, line: str) -> str:
        if len(line) > _LONGEST_MASKED:
            return line
        if "/" in line or "\\" in line:
            for folder in self._compilers:
                if folder in line and not any(each in line and each.startswith(folder) for each in self._own):
                    line = re.sub(re.escape(folder) + r"(?![\w.+-])", "/compiler/folder", line)
            line = _PATH.sub(self._path, line)
        if _SUSPECT.search(line):
            for regex, text in _MASKS:
                line = regex.sub(text, line)
        return line

    def _path(self, found: re.Match[str]) -> str:
        folder = re.sub(r"\\+", "/", found["folder"])
        is_escape = "\\" in found["folder"] and folder[1] != ":"  # As in the IR's `c"\0A\00"`.
        if is_escape or folder.startswith(self._own) or folder.lower().startswith(self._own):
            return found[0]
        return f"{found[0][: found.start('folder') - found.start()]}<path>/{_RANDOM_PART.sub('', found['name'])}"


_SUSPECT = re.compile(r"\d\.\d|[0-9a-fA-F]{7}|dxc")
"""Every mask needs one of these, and few lines have one."""


def _without_validator(ir: str) -> str:
    if "!dx.valver" not in ir or not (found := _VALIDATOR.search(ir)):
        return ir
    ir = ir.replace(found[0], "", 1)
    is_shared = len(re.findall(rf"{found[1]}\b", ir)) > 1
    return ir if is_shared else re.sub(rf"\n{found[1]} = .*", "", ir, count=1)
