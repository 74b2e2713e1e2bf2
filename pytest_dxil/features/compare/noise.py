"""Blanks out what differs between any two builds or runs, and what the user has set aside, and says which it was."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence

from pytest_dxil.checks.read import read

_PRODUCT = r"(?:clang version|flang version|LLVM version|LLD \d|dxc\(private\)|dxcoob|dxc \d)"
_BUILD = r"v?\d+(?:\.\d+)+[-+~\w.]*(?: ?\([^()\n]{0,200}\))*"
_NAMED = r"(?:(?:clang|flang|LLVM) version|LLD|dxc\(private\)|dxcoob)"
_DIGEST = r"\b(?=\d*[a-f])(?:[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{32})\b"
_HASH_WORD = r"(?<![%@$.\w])(?:hash|build.?id|[ug]uid|checksum|commit|revision)\W{1,4}"
_MASKS = [
    (kind, re.compile(pattern), text)
    for kind, pattern, text in [
        ("versions", rf'"[^"\n]{{0,60}}{_PRODUCT}[^"\n]{{0,200}}"', '"<version>"'),
        ("versions", rf"(?:[A-Z]\w+ )?{_NAMED} {_BUILD}", "<version>"),
        ("versions", rf"(?<![-.\w])(version:?) {_BUILD}", r"\1 <version>"),
        ("versions", r"(?<![\w.])v?\d+\.\d+\.\d+(?:git|-dev|-rc\d*)\b", "<version>"),
        ("hashes", rf"(?i)({_HASH_WORD})(?=[-\d]*[a-f])[0-9a-f][-0-9a-f]{{6,}}\b", r"\1<hash>"),
        # A wide constant has `0x` before it, and a section's bytes have a key.
        ("hashes", rf"^(?!\s*(?:Content|Data):)(.*?){_DIGEST}", r"\1<hash>"),
        ("addresses", r"\b0x(?:0000)?[5-7][0-9a-f]{11}\b(?<!0000)(?<!ffff)", "<address>"),
    ]
]
_SUSPECT = re.compile(r"\d\.\d|[0-9a-fA-F]{7}|dxc")
"""Every mask needs one of these, and few lines have one."""
_DATA = re.compile(r"@|\s+\.(?!ident|file)\w")
"""A global of LLVM IR, or a directive of an assembler."""
_PATH = re.compile(
    r"(?<![\w.>/\\)}*])(?:-[IL])?(?P<folder>(?:[A-Za-z]:)?(?:(?:/|\\\\?)[\w.+~@-]+)+(?:/|\\\\?))(?P<name>[\w.+~@-]+)"
)
_RANDOM_PART = re.compile(r"-[0-9a-f]{6,8}(?=\.|$)|-\d+$")
_FRAME = re.compile(r" *#?\d+ +(?:\S+ +)?0x[0-9a-fA-F]{16}\b")
_TIMER = re.compile(r' *\d+\.\d+ \( *\d+\.\d%\)| *Total Execution Time: |\{.{0,100}"ph": ?"X"|\{ ?"traceEvents"')
_UNSIGNED = re.compile(r"warning: DXIL(?:\.dll| signing library)")
"""It depends on what lies beside DXC's library."""
_VALIDATOR = re.compile(r"^!dx\.valver = !\{(!\d+)\}\n", re.MULTILINE)
_LONGEST_MASKED = 20_000


class Noise:
    def __init__(
        self, own_folders: Iterable[str], compilers: Iterable[str], ignored: Sequence[re.Pattern[str]] = ()
    ) -> None:
        """A path in `own_folders` is the same in both runs, so a difference in it is real."""
        self._own = tuple(own_folders)
        self._compilers = sorted({each for each in compilers if len(each) > 1}, key=len, reverse=True)
        self._ignored = ignored
        self.kinds: set[str] = set()
        """What has been blanked out of lines that differ."""

    def without(self, old: str, new: str) -> tuple[list[str], list[str]]:
        """Return the lines of both. One that both have stays as it is, which is quicker and shows more."""
        sides = [_without_validator(text).splitlines() for text in (old, new)]
        for pattern in self._ignored:
            if any(map(pattern.search, set(sides[0]).symmetric_difference(sides[1]))):
                self.kinds.add(f"`{pattern.pattern}`")
            sides = [_without_matches(pattern, side) for side in sides]

        @functools.cache
        def code() -> set[str]:
            outputs = map(read, (old, new))
            return {line for each in outputs for line, owner in zip(each.lines, each.owners, strict=True) if owner}

        has_stack = "Stack dump" in old or "Stack dump" in new
        differing = set(sides[0]).symmetric_difference(sides[1])
        gone = {line for line in differing if self._is_dropped(line, has_stack)}
        masked = {line: self._masked(line, code) for line in differing - gone if len(line) <= _LONGEST_MASKED}
        old_lines, new_lines = ([masked.get(line, line) for line in side if line not in gone] for side in sides)
        return old_lines, new_lines

    def _is_dropped(self, line: str, has_stack: bool) -> bool:
        kinds = {"times": _TIMER, "versions": _UNSIGNED, **({"stacks": _FRAME} if has_stack else {})}
        found = [kind for kind, regex in kinds.items() if regex.match(line)]
        self.kinds.update(found)
        return bool(found)

    def _masked(self, line: str, code: Callable[[], set[str]]) -> str:
        """In code and data a number is a constant, however much it looks like a hash or an address."""
        masked = self._without_paths(line) if "/" in line or "\\" in line else line
        if masked != line:
            self.kinds.add("paths")
        for kind, regex, text in _MASKS if _SUSPECT.search(masked) else ():
            if regex.search(masked) and (kind == "versions" or not (_DATA.match(line) or line in code())):
                masked = regex.sub(text, masked)
                self.kinds.add(kind)
        return masked

    def _without_paths(self, line: str) -> str:
        for folder in self._compilers:
            if folder in line and not any(each in line and each.startswith(folder) for each in self._own):
                line = re.sub(re.escape(folder) + r"(?![\w.+-])", "/compiler/folder", line)
        return _PATH.sub(self._path, line)

    def _path(self, found: re.Match[str]) -> str:
        folder = re.sub(r"\\+", "/", found["folder"])
        is_escape = "\\" in found["folder"] and folder[1] != ":"  # As in the IR's `c"\0A\00"`.
        if is_escape or folder.startswith(self._own) or folder.lower().startswith(self._own):
            return found[0]
        return f"{found[0][: found.start('folder') - found.start()]}<path>/{_RANDOM_PART.sub('', found['name'])}"


def _without_matches(pattern: re.Pattern[str], lines: list[str]) -> list[str]:
    """Take each match out with the space before it, and drop a line of which nothing is left."""
    kept = []
    for line in lines:
        if spans := [found.span() for found in pattern.finditer(line) if found[0]]:
            for start, end in reversed(spans):
                line = line[:start].removesuffix(" ") + line[end:]
        if line.strip() or not spans:
            kept.append(line)
    return kept


def _without_validator(ir: str) -> str:
    if "!dx.valver" not in ir or not (found := _VALIDATOR.search(ir)):
        return ir
    ir = ir.replace(found[0], "", 1)
    is_shared = len(re.findall(rf"{found[1]}\b", ir)) > 1
    return ir if is_shared else re.sub(rf"\n{found[1]} = .*", "", ir, count=1)
