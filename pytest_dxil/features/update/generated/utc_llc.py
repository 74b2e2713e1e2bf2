"""The style of LLVM's `update_llc_test_checks.py`, for a test that has its header and no copy of the script at hand."""

from __future__ import annotations

import argparse
import itertools
import re
from collections.abc import Sequence

from pytest_dxil.checks import Check, Section, Value, assembly
from pytest_dxil.checks.render import Pieces, substitute
from pytest_dxil.features.update.draft import decode
from pytest_dxil.features.update.generated.generators import chain
from pytest_dxil.features.update.generated.plan import Flexible
from pytest_dxil.features.update.generated.utc import UtcStyle, passes_filters
from pytest_dxil.filecheck.records import Directive

_X86 = re.compile(r"\bret[lq]\b|%[er](?:[a-d]x|[sd]i|[sbi]p)\b|%[xyz]mm\d|\.(?:intel|att)_syntax")
_SHUFFLE = re.compile(r"^(\s*\w+ )([^#]+#+)( (?:[xyz]mm\d+|mem)(?: \{%k\d+\}(?: \{z\})?)? = .*)")
_SPILL = re.compile(r"(-?\d+)(\(%[er])([sb])(?=p\).*(?:Spill|Reload)$)")
_STACK = re.compile(r"\d+(?=\(%[er]sp\))")
_RIP = re.compile(r"[.\w]+(?=\(%rip\))")
_POOL = re.compile(r"\.?LCPI\d+_\d+")
_RETURN = re.compile(r"(?<=ret)[lq]")
_PROLOGUE = re.compile(r"\s*\.(?:cfi_startproc|fnstart)$|\.L\S+\$local:|\s*\.type\s")
_OTHER_SECTION = re.compile(r"\s*\.(?:globl|comm|(?:sub)?section)\b")
_EPILOGUE = re.compile(r"\s*(?:$|\.set\s|\.(?:long|quad)\s+0$)")


class LlcStyle(UtcStyle):
    tool = "llc"
    separator = ";"

    def sections(self, output: str) -> list[Section]:
        is_x86 = bool(_X86.search(output))
        sections = []
        for function in assembly.functions(output):
            if options := self._options_for(name := self._symbol(function.name)):
                lines = [assembly.squeezed(line) for line in _body(function, is_x86) if passes_filters(line, options)]
                body = [_cut(line, options, is_x86) if line else None for line in lines]
                label = Check("LABEL", [function.name + function.label[-1]])
                if options.filters:
                    checks = [Check("PLAIN", [" ", *line] if n else line) for n, line in enumerate(filter(None, body))]
                else:
                    checks = list(chain(body, follows=False))
                sections.append(Section(name, [label, *checks], name))
        return sections

    def is_for(self, output: str) -> bool:
        return bool(assembly.functions(output))

    def frame(self, name: str) -> tuple[str | None, str | None]:
        return None, None

    def _labelled_function(self, ahead: Sequence[Directive]) -> str | None:
        label = re.fullmatch(r'"?(.+?)"?[:(]', decode(ahead[0].pattern)) if ahead[0].kind == "LABEL" else None
        return self._symbol(label[1]) if label else None

    def _symbol(self, name: str) -> str:
        return quoted if (quoted := f'@"{name}"') in self._defined else f"@{name}"


def _body(function: assembly.AsmFunction, is_x86: bool) -> list[str]:
    """Return the lines that the script checks: from the first block where `#` starts a comment, else nearly all."""
    lines = list(itertools.takewhile(lambda line: not (is_x86 and _OTHER_SECTION.match(line)), function.body))
    if function.label.endswith("("):  # PTX's parameters.
        lines = list(itertools.dropwhile(lambda line: not line.startswith("{"), lines))
    if function.comment.startswith("#") and not any(".functype" in line for line in lines[:1]):
        lines = lines[next((index for index, line in enumerate(lines) if line.startswith("#")), 0) :]
        lines = list(itertools.dropwhile(_EPILOGUE.match, lines[::-1]))[::-1]
    lines = list(itertools.dropwhile(_PROLOGUE.match, lines))
    return list(itertools.dropwhile(lambda line: not line, lines[::-1]))[::-1]


def _cut(line: str, options: argparse.Namespace, is_x86: bool) -> Pieces:
    pieces: Pieces = [line]
    if not is_x86:
        return pieces
    shuffle = _SHUFFLE.match(line)
    if shuffle and not (options.no_x86_scrub_mem_shuffle and "mem" in shuffle[3].partition("=")[2]):
        pieces = [shuffle[1], Value(shuffle[2], ".*#+"), shuffle[3]]
    pieces = substitute(pieces, _SPILL, lambda found: [Value(found[1], "[-0-9]+"), found[2], Value(found[3], "[sb]")])
    wildcards = (
        (options.x86_scrub_sp, _STACK, "[0-9]+"),
        (options.x86_scrub_rip, _RIP, ".*"),
        (True, _POOL, r"\.?LCPI[0-9]+_[0-9]+"),
    )
    for is_on, unstable, regex in wildcards:
        pieces = _blurred(pieces, unstable, regex) if is_on else pieces
    kind = Value if options.extra_scrub else Flexible
    return substitute(pieces, _RETURN, lambda found: [kind(found[0], "[l|q]")])


def _blurred(pieces: Pieces, unstable: re.Pattern[str], regex: str) -> Pieces:
    return substitute(pieces, unstable, lambda found: [Value(found[0], regex)])
