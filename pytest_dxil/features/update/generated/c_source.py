"""Finds where C, C++ or HLSL source defines the function behind a symbol. It decides only where checks stand."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pytest_dxil.checks import Section

_NOT_CODE = re.compile(
    r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|^[ \t]*\#(?:.*\\\n)*.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.MULTILINE
)
_TOKEN = re.compile(r"operator\b\s*(?:\(\)|[^\s(]*)|~?\w+|\S")
_NO_NAME = re.compile(r"__\w+__|__(?:attribute|declspec|arm_\w+)|alignas|decltype|noexcept|throw|requires|_Atomic|\W")
_MANGLED = re.compile(
    r"(?P<length>\d{1,4})|L[a-z]n?\d+E|S[\dA-Z]*_|T\d*_|S[a-z]|(?P<special>[CD])\d|(?P<opens>[INJXF])|."
)
_SCOPES = ("namespace", "struct", "class", "union", "extern")


class CSource:
    def __init__(self, lines: Sequence[str]) -> None:
        self._starts: dict[str, list[int]] = defaultdict(list)
        code = _NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(lines))
        head: list[tuple[int, str]] = []
        depth = 0
        for index, line in enumerate(code.split("\n")):
            for token in _TOKEN.findall(line):
                if depth:
                    depth += (token == "{") - (token == "}")
                elif token in ("{", "}", ";"):
                    depth = int(token == "{" and not self._opens_scope(head))
                    head = []
                else:
                    head.append((index, token))

    def start_of(self, symbol: str, nth: int = 1) -> int | None:
        """Return the index of the line on which a definition starts. Overloads are taken to keep their order."""
        starts = self._starts.get(name_in_source(symbol))
        return starts[min(nth, len(starts)) - 1] if starts else None

    def _opens_scope(self, head: Sequence[tuple[int, str]]) -> bool:
        """Note the function that `head` defines, or tell whether its braces may hold some."""
        nesting = 0
        names = []
        for (_, before), (_, token) in zip([(0, " "), *head], head, strict=False):
            if token == "(" and not nesting and not _NO_NAME.fullmatch(before):
                names.append("operator" if re.match(r"operator\b", before) else before)
            elif token == ":" and before == ")" and not nesting:  # Initializers or a semantic follow.
                break
            nesting += (token in "([") - (token in ")]")
        for name in names:  # A macro may come before or after the name.
            self._starts[name].append(head[0][0])
        return not names and any(token in _SCOPES for _, token in head)


def number_overloads(sections: Iterable[Section]) -> list[Section]:
    """Tell apart the sections of functions that have one name in the source."""
    seen: Counter[str] = Counter()
    numbered = []
    for section in sections:
        seen[name := name_in_source(section.name)] += 1
        numbered.append(replace(section, nth=seen[name]))
    return numbered


def name_in_source(symbol: str) -> str:
    """Return the last part of a name that Itanium's or Microsoft's rules mangled."""
    symbol = symbol.removeprefix("@").strip('"').removeprefix("\\01")
    if found := re.match(r"\?(?:\?([01])|\?\$)?(\w+)@", symbol):
        return f"~{found[2]}" if found[1] == "1" else found[2]
    if not (start := re.match(r"_Z(N[rVKRO]*)?", symbol)):
        return "operator" if symbol.startswith("??") else symbol
    name, at, depth = "", start.end(), 0
    while part := _MANGLED.match(symbol, at):
        at = part.end() + int(part["length"] or 0)
        if part["opens"] or depth:  # The arguments of a template.
            depth += bool(part["opens"]) - (part[0] == "E")
        elif part["special"]:
            return f"~{name}" if part["special"] == "D" else name
        elif part["length"]:
            name = symbol[part.end() : at]
            if not start[1]:
                break
        elif part[0] == "E" or part[0].islower():
            return name if part[0] == "E" else "operator"
    return name
