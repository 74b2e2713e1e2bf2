"""Makes a function of DXC's IR whole again, after cuts took instructions and branches from it.

DXC's verifier does not look into functions, and a pass may crash on a broken one. So all that is done here keeps a
function valid by construction: a value gives way only to zero or to its own operand, and edges are only removed.
"""

from __future__ import annotations

import re
from collections import Counter

from pytest_dxil.checks.ir import ANY_NAME, STRING

LOCAL = rf"%{ANY_NAME}"
ZERO = "zeroinitializer"
FUNCTION = re.compile(r"^define .*?^}\n", re.MULTILINE | re.DOTALL)
TARGET = re.compile(rf"label ({LOCAL})")
INCOMING = re.compile(rf"\[ ((?:(?! \], \[ ).)+?), ({LOCAL}) \]")
# What follows tells a type from a value of the same name: a handle is often named as its constant buffer is.
VALUE = re.compile(rf"@{STRING}|({LOCAL})(?![-\w$.*]| [%@{{uz]| addrspace|, \1\*)")

_NOTE = re.compile(rf"^; replace ({LOCAL}) with (.*)\n", re.MULTILINE)
_BRANCH_NOTE = " ; was a branch"
_LABEL = re.compile(rf"^({ANY_NAME}):.*\n", re.MULTILINE)
_ADDRESS_OR_OBJECT = re.compile(rf"(?:\*|{LOCAL}) {ZERO}")
_NUMBERED = re.compile(r"^  %(\d+) = |^; <label>:(\d+)", re.MULTILINE)


def replacement_note(value: str, by: str) -> str:
    """Return what a cut leaves in the place of the instruction that defined `value`."""
    return f"; replace {value} with {by}\n"


def branch_to(label: str) -> str:
    """Return what a cut leaves in the place of a branch."""
    return f"  br label {label}{_BRANCH_NOTE}\n"


def with_names(function: str) -> str:
    """Numbered values must be in sequence, which no cut would keep, and nor would a person who edits the test."""
    stem = ""
    while re.search(rf"%{stem}(?:v|bb)\d", function):
        stem += "_"
    numbered = _NUMBERED.findall(function)
    names = {value or block: f"{stem}v{value}" if value else f"{stem}bb{block}" for value, block in numbered}
    function = re.sub(r"^; <label>:(\d+).*", lambda found: f"{names[found[1]]}:", function, flags=re.MULTILINE)
    return re.sub(
        rf"{STRING}|%(\d+)\b", lambda found: f"%{names[found[1]]}" if found[1] in names else found[0], function
    )


def mended(function: str) -> str | None:
    """Return None if it would need a null pointer or an empty handle, or would get a loop with no way out."""
    new = dict(_NOTE.findall(function))

    def replaced(found: re.Match[str]) -> str:
        value = found[0]
        while value in new:
            value = new[value]
        return value

    whole = _reachable(VALUE.sub(replaced, _NOTE.sub("", function)) if new else function)
    has_null = len(_ADDRESS_OR_OBJECT.findall(whole)) > len(_ADDRESS_OR_OBJECT.findall(function))
    return None if has_null or (_BRANCH_NOTE in function and _is_endless(whole)) else whole.replace(_BRANCH_NOTE, "")


def merged(function: str, label: str) -> str:
    """Join the block `label` to the one before it, if that is its only way in and leads nowhere else."""
    header, blocks = _blocks(function)
    sources = [name for name, body in blocks.items() for target in TARGET.findall(body) if target == label]
    jump = re.compile(rf"^  br label {re.escape(label)}(?:,.*)?\n", re.MULTILINE)
    if len(sources) != 1 or not jump.search(blocks[sources[0]]) or " = phi " in blocks[label]:
        return function
    blocks[sources[0]] = jump.sub("", blocks[sources[0]]) + blocks.pop(label)
    return _text(header, blocks).replace(f", {label} ]", f", {sources[0]} ]")


def labels(function: str) -> list[str]:
    return list(_blocks(function)[1])[1:]


def _blocks(function: str) -> tuple[str, dict[str, str]]:
    header, _, body = function.removesuffix("}\n").partition("\n")
    first, *rest = _LABEL.split(body)
    blocks = {f"%{name}": text for name, text in zip(rest[::2], rest[1::2], strict=True)}
    if not first.strip():
        return header, blocks
    # An unnamed first block has a number that only the phis after it state.
    unstated = {source for _, source in INCOMING.findall(body) if source[1:].isdigit()}
    return header, {next(iter(unstated), "%0"): first, **blocks}


def _text(header: str, blocks: dict[str, str]) -> str:
    bodies = (("" if name[1:].isdigit() else f"{name[1:]}:\n") + body for name, body in blocks.items())
    return f"{header}\n{''.join(bodies)}}}\n"


def _reachable(function: str) -> str:
    """Drop the blocks that no path reaches, and the entries of phis for edges that are gone."""
    header, blocks = _blocks(function)
    edges: Counter[tuple[str, str]] = Counter()
    reached = [next(iter(blocks))]
    seen = set(reached)
    for name in reached:  # It grows.
        for target in TARGET.findall(blocks[name]):
            edges[name, target] += 1
            reached += [target] * (target not in seen)
            seen.add(target)
    return _text(header, {name: _phis_fitted(body, name, edges) for name, body in blocks.items() if name in seen})


def _is_endless(function: str) -> bool:
    """Tell whether some block has no path to an end."""
    pending = {name: set(TARGET.findall(body)) for name, body in _blocks(function)[1].items()}
    while ending := [name for name, targets in pending.items() if not targets or not targets <= pending.keys()]:
        for name in ending:
            del pending[name]
    return bool(pending)


def _phis_fitted(body: str, name: str, edges: Counter[tuple[str, str]]) -> str:
    def fitted(phi: re.Match[str]) -> str:
        values = {source: value for value, source in INCOMING.findall(phi[2])}
        entries = [f"[ {value}, {source} ]" for source, value in values.items() for _ in range(edges[source, name])]
        return phi[1] + ", ".join(entries)

    return re.sub(r"( = phi .*?)(\[ .* \])", fitted, body)
