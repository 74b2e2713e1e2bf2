"""The cuts of MLIR. They know no dialect, so they serve any driver, which judges each of them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_dxil.checks.read import Language, read
from pytest_dxil.reduce.search import Cut, Search, Splice, statement_cuts, statements

_VALUE = r"%[\w$.-]*\w"
_RESULT = re.compile(rf"\s*({_VALUE}) = ")
_NESTED = r"(?:[^,()<>{}]|<(?:[^<>]|<[^<>]*>)*>|\{[^{}]*\})+"
"""A type, up to the comma or bracket after it."""
_TYPE = re.compile(rf"(?:: |-> \(?| to )({_NESTED}?)(?=\s*(?:$|[,){{]|->|to |loc\())", re.MULTILINE)
_ARGUMENT = re.compile(rf", {_VALUE}: {_NESTED}|(?<=\(){_VALUE}: {_NESTED}(?:, )?")
_ATTRIBUTES = re.compile(r" (?:attributes )?\{[^{}\n]+\}| loc\((?:[^()\n]|\([^()\n]*\))*\)")


def shrink(search: Search) -> None:
    search.run([statement_cuts, _without_results, _bypasses, _unwrapped, _lifted, _parts])


def _functions(text: str) -> Iterator[tuple[int, str]]:
    """Yield where each function starts, and its text, the last first."""
    module, end = read(text, Language.MLIR), len(text)
    for function in reversed(module.functions):
        body = module.text_of(function)
        end = text.rindex(body, 0, end)
        yield end, body


def _operations(text: str) -> Iterator[tuple[int, str, Splice]]:
    """Yield each operation inside a function, after where that function starts and its text."""
    for start, body in _functions(text):
        yield from ((start, body, each) for each in statements(body) if each.start)


def _renamed(text: str, names: dict[str, str]) -> str:
    return re.sub(_VALUE, lambda value: names.get(value[0], value[0]), text)


def _without_results(text: str) -> list[Cut]:
    """A function returns nothing, which frees the operations that made its result."""
    cuts: list[Cut] = []
    for start, body in _functions(text):
        result = re.match(r".*?\)( -> .*?)(?: attributes .*)? \{$", body, re.MULTILINE)
        returns = re.finditer(r"^\s*(?:\w+\.)?return( .*)", body, re.MULTILINE)
        if result:
            cuts.append(tuple(Splice(start + each.start(1), start + each.end(1)) for each in (result, *returns)))
    return cuts


def _bypasses(text: str) -> list[Cut]:
    """A value gives way to one of its operands."""
    cuts: list[Cut] = []
    for start, body, operation in _operations(text):
        if result := _RESULT.match(body, operation.start):
            uses = re.compile(rf"{re.escape(result[1])}(?![\w$.-])").finditer(body, operation.end)
            places = [(start + use.start(), start + use.end()) for use in uses]
            gone = Splice(start + operation.start, start + operation.end)
            operands = dict.fromkeys(re.findall(_VALUE, body[result.end() : operation.end].partition("\n")[0]))
            cuts += [(gone, *(Splice(*place, operand) for place in places)) for operand in operands]
    return cuts


def _unwrapped(text: str) -> list[Cut]:
    """An operation gives way to its region, without the terminator. `%i = %first` says what stands for `%i`."""
    cuts: list[Cut] = []
    for operation in statements(text):
        head, *inner = text[operation.start : operation.end].splitlines(keepends=True)[:-1] or [""]
        names = dict(re.findall(rf"({_VALUE}) = ({_VALUE})", head))
        for lines in (inner, inner[:-1]) if inner else ():
            cuts.append((operation._replace(text=_renamed("".join(line.removeprefix("  ") for line in lines), names)),))
    return cuts


def _lifted(text: str) -> list[Cut]:
    """A value becomes an argument of its function. Its type is likely among those that its operation names."""
    cuts: list[Cut] = []
    for start, body, operation in _operations(text):
        if (result := _RESULT.match(body, operation.start)) and (at := body.find("(", body.find("@")) + 1):
            lines = body[operation.start : operation.end].splitlines()
            named = _TYPE.findall(f"{lines[0]}\n{lines[-1]}")[::-1]
            elements = re.findall(r"[<x]([a-z]+\d*)[>,]", " ".join(named))
            gone, comma = Splice(start + operation.start, start + operation.end), "" if body[at] == ")" else ", "
            for each in dict.fromkeys([*named, *elements, "i1", "index"]):
                cuts.append((Splice(start + at, start + at, f"{result[1]}: {each}{comma}"), gone))
    return cuts


def _parts(text: str) -> list[Cut]:
    """Arguments, attributes and locations."""
    found = [*_ARGUMENT.finditer(text), *_ATTRIBUTES.finditer(text)]
    return sorted(((Splice(*each.span()),) for each in found), reverse=True)
