"""The cuts of a module in the IR of DXC, which is too old for `llvm-reduce` to read.

DXC's verifier does not look into functions, and a pass may crash on a broken one. So all that is done here keeps a
function valid by construction: a value gives way only to zero or to its own operand, and edges are only removed.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from pytest_dxil.checks.ir import ANY_NAME, STRING, symbol_of
from pytest_dxil.checks.module import Module, operands_of, tuple_of
from pytest_dxil.checks.read import Language, read
from pytest_dxil.reduce.search import Cut, Search, Splice

LOCAL = rf"%{ANY_NAME}"
ZERO = "zeroinitializer"
_TARGET = re.compile(rf"label ({LOCAL})")
_INCOMING = re.compile(rf"\[ ((?:(?! \], \[ ).)+?), ({LOCAL}) \]")
# What follows tells a type from a value of the same name: a handle is often named as its constant buffer is.
VALUE = re.compile(rf"@{STRING}|({LOCAL})(?![-\w$.*]| [%@{{uz]| addrspace|, \1\*)")

_NOTE = re.compile(rf"^; replace ({LOCAL}) with (.*)\n", re.MULTILINE)
_BRANCH_NOTE = " ; was a branch"
_LABEL = re.compile(rf"^({ANY_NAME}):.*\n", re.MULTILINE)
_ADDRESS_OR_OBJECT = re.compile(rf"(?:\*|{LOCAL}) {ZERO}")
_NUMBERED = re.compile(r"^  %(\d+) = |^; <label>:(\d+)", re.MULTILINE)
_INSTRUCTION = re.compile(rf"^  (?:({LOCAL}) = )?((?!br |ret |switch |unreachable|[ \]]).*)\n", re.MULTILINE)
_BRANCH = re.compile(r"^  (?:br i1 .*|switch .*\n(?:    .*\n)*  \].*)\n", re.MULTILINE)
_CASE = re.compile(r"^    i\d+ -?\d+, label .*\n", re.MULTILINE)
_ATTACHMENT = re.compile(r", ![A-Za-z][\w.]* !\d+")
# DXC's own tables stay: a pass may assert that they are there, which a release build would not tell us.
_OPTIONAL_TABLE = re.compile(r"^!(?!dx\.(?!source\.)|pauseresume|llvm\.ident)[A-Za-z][\w.]* = .*\n", re.MULTILINE)
_SYMBOL_OR_TYPE = re.compile(rf"[@%]{ANY_NAME}")
_KEEP_ALIVE = "@llvm.used"
_RESOURCES = 3
"""The operand of an entry point that holds its four lists of resources."""


def mended(text: str) -> str | None:
    """Return the module with each function whole again after cuts, or None if one cannot be."""
    return _with_functions(text, _mended_function)


def shrink(search: Search) -> None:
    """Cut a module down. `search` must mend its texts with `mended`."""
    if not search.offer(_with_functions(search.best, _with_names) or "", may_grow=True):
        return  # No cut would keep the numbers of its values in sequence.
    before = None
    while before != search.best:
        before = search.best
        _drop(search, _uncalled(search.best))
        search.run([_branches, _instructions, _bypasses, _cases, _attachments, _optional_tables])
        for index in range(len(_functions(search.best))):
            _merge_blocks(search, index)
        _drop(search, _unused_names(search.best))


def _functions(text: str) -> list[str]:
    module = read(text, Language.LLVM)
    return [module.text_of(function) + "\n" for function in module.functions]


def _with_functions(text: str, change: Callable[[str], str | None]) -> str | None:
    module = read(text, Language.LLVM)
    lines = list(module.lines)
    for function in reversed(module.functions):
        if (changed := change(module.text_of(function) + "\n")) is None:
            return None
        lines[function.lines.start : function.lines.stop] = [changed.rstrip("\n")]
    return "\n".join(lines) + "\n"


def _drop(search: Search, names: Sequence[str]) -> None:
    if names and not search.offer(_without(search.best, names)) and len(names) > 1:
        _drop(search, names[len(names) // 2 :])
        _drop(search, names[: len(names) // 2])


def _uncalled(text: str) -> list[str]:
    code = "".join(function.partition("\n")[2] for function in _functions(text))
    return [function.name for function in read(text, Language.LLVM).functions if f"{function.name}(" not in code]


def _merge_blocks(search: Search, index: int) -> None:
    for label in _labels(_functions(search.best)[index]):
        body = _functions(search.best)[index]
        if label in _labels(body) and (joined := _merged(body, label)) != body:
            search.offer(search.best.replace(body, joined))


def _deletions(matches: Iterator[re.Match[str]]) -> list[Cut]:
    return [(Splice(*found.span()),) for found in reversed([*matches])]


def _attachments(text: str) -> list[Cut]:
    return _deletions(_ATTACHMENT.finditer(text))


def _optional_tables(text: str) -> list[Cut]:
    return _deletions(_OPTIONAL_TABLE.finditer(text))


def _cases(text: str) -> list[Cut]:
    return _deletions(_CASE.finditer(text))


def _branches(text: str) -> list[Cut]:
    """A branch goes one way only. The last target comes first, since it is the one that skips an `if` or a loop."""
    return [
        (Splice(*found.span(), branch_to(target)),)
        for found in reversed([*_BRANCH.finditer(text)])
        for target in reversed(dict.fromkeys(_TARGET.findall(found[0])))
    ]


def _instructions(text: str) -> list[Cut]:
    found = reversed([*_INSTRUCTION.finditer(text)])
    return [(Splice(*each.span(), replacement_note(each[1], ZERO) if each[1] else ""),) for each in found]


def _bypasses(text: str) -> list[Cut]:
    """A value gives way to one of its operands. DXC's reader refuses one of another type."""
    cuts: list[Cut] = []
    for found in _INSTRUCTION.finditer(text):
        operands = [value for value in VALUE.findall(found[2]) if value]
        if found[2].startswith("phi "):  # Only a lone operand is sure to come before all the uses.
            entries = _INCOMING.findall(found[2])
            operands = [entries[0][0]] if len(entries) == 1 else []
        if found[1] and not found[2].startswith(("load ", "extract", "alloca ", "fcmp ")):
            cuts += [(Splice(*found.span(), replacement_note(found[1], each)),) for each in dict.fromkeys(operands)]
    return cuts[::-1]


def replacement_note(value: str, by: str) -> str:
    """Return what a cut leaves in the place of the instruction that defined `value`."""
    return f"; replace {value} with {by}\n"


def branch_to(label: str) -> str:
    """Return what a cut leaves in the place of a branch."""
    return f"  br label {label}{_BRANCH_NOTE}\n"


def _with_names(function: str) -> str:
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


def _mended_function(function: str) -> str | None:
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


def _merged(function: str, label: str) -> str:
    """Join the block `label` to the one before it, if that is its only way in and leads nowhere else."""
    header, blocks = _blocks(function)
    sources = [name for name, body in blocks.items() for target in _TARGET.findall(body) if target == label]
    jump = re.compile(rf"^  br label {re.escape(label)}(?:,.*)?\n", re.MULTILINE)
    if len(sources) != 1 or not jump.search(blocks[sources[0]]) or " = phi " in blocks[label]:
        return function
    blocks[sources[0]] = jump.sub("", blocks[sources[0]]) + blocks.pop(label)
    return _text(header, blocks).replace(f", {label} ]", f", {sources[0]} ]")


def _labels(function: str) -> list[str]:
    return list(_blocks(function)[1])[1:]


def _blocks(function: str) -> tuple[str, dict[str, str]]:
    header, _, body = function.removesuffix("}\n").partition("\n")
    first, *rest = _LABEL.split(body)
    blocks = {f"%{name}": text for name, text in zip(rest[::2], rest[1::2], strict=True)}
    if not first.strip():
        return header, blocks
    # An unnamed first block has a number that only the phis after it state.
    unstated = {source for _, source in _INCOMING.findall(body) if source[1:].isdigit()}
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
        for target in _TARGET.findall(blocks[name]):
            edges[name, target] += 1
            if target not in seen:
                reached.append(target)
                seen.add(target)
    return _text(header, {name: _phis_fitted(body, name, edges) for name, body in blocks.items() if name in seen})


def _is_endless(function: str) -> bool:
    """Tell whether some block has no path to an end."""
    pending = {name: set(_TARGET.findall(body)) for name, body in _blocks(function)[1].items()}
    while ending := [name for name, targets in pending.items() if not targets or not targets <= pending.keys()]:
        for name in ending:
            del pending[name]
    return bool(pending)


def _phis_fitted(body: str, name: str, edges: Counter[tuple[str, str]]) -> str:
    def fitted(phi: re.Match[str]) -> str:
        values = {source: value for value, source in _INCOMING.findall(phi[2])}
        entries = [f"[ {value}, {source} ]" for source, value in values.items() for _ in range(edges[source, name])]
        return phi[1] + ", ".join(entries)

    return re.sub(r"( = phi .*?)(\[ .* \])", fitted, body)


def _unused_names(text: str) -> list[str]:
    """Return the symbols and types that nothing reaches from the functions that have a body."""
    module = Module.parse(text)
    definitions = {line.partition(" = ")[0]: line for line in module.types}
    definitions |= {symbol_of(line): line for line in (*module.globals, *module.declarations) if symbol_of(line)}
    used, pending = {_KEEP_ALIVE}, [line for body in module.functions.values() for line in body]
    while pending:
        for name in _SYMBOL_OR_TYPE.findall(pending.pop()):
            pending += [definitions[name]] if name in definitions and name not in used else []
            used.add(name)
    return [name for name in definitions if name not in used]


def _without(text: str, names: Collection[str]) -> str:
    """The definitions of types stay, since DXC's printer drops those that nothing names."""
    module = Module.parse(text)
    module.functions = {name: body for name, body in module.functions.items() if name not in names}
    module.declarations = [line for line in module.declarations if symbol_of(line) not in names]
    lines = (_kept_alive(line, names) if symbol_of(line) == _KEEP_ALIVE else line for line in module.globals)
    module.globals = [line for line in lines if symbol_of(line) not in names]
    _drop_annotations(module, names)
    if "!dx.fnprops" in module.named_nodes:
        module.named_nodes["!dx.fnprops"] = _not_about(module, module.named_nodes["!dx.fnprops"], names)
    for entry in module.named_nodes.get("!dx.entryPoints", [])[:1]:
        for resources in operands_of(module.nodes[entry])[_RESOURCES : _RESOURCES + 1]:
            _drop_resources(module, resources, names)
    # The reader refuses a node that names a missing symbol, even if nothing refers to the node.
    module.drop_unused_nodes()
    return module.text()


def _not_about(module: Module, numbers: Iterable[str], names: Collection[str]) -> list[str]:
    return [number for number in numbers if symbol_of(module.nodes[number]) not in names]


def _kept_alive(line: str, names: Collection[str]) -> str:
    array = re.fullmatch(r"(.*?)\[\d+ x i8\*\] \[(.*)\](.*)", line)
    if not array:
        return line
    kept = [each for each in operands_of(f"!{{{array[2]}}}") if symbol_of(each) not in names]
    return f"{array[1]}[{len(kept)} x i8*] [{', '.join(kept)}]{array[3]}" if kept else ""


def _drop_annotations(module: Module, names: Collection[str]) -> None:
    """Each list is a tag, and then pairs of a type or a function and what DXC knows about it."""
    lists = module.named_nodes.get("!dx.typeAnnotations", [])
    for number in list(lists):
        tag, *rest = operands_of(module.nodes[number])
        pairs = zip(rest[::2], rest[1::2], strict=False)
        kept = [part for pair in pairs if _subject(pair[0]) not in names for part in pair]
        module.nodes[number] = tuple_of([tag, *kept])
        if not kept:
            lists.remove(number)


def _subject(operand: str) -> str:
    return symbol_of(operand) or operand.removesuffix(" undef")


def _drop_resources(module: Module, number: str, names: Collection[str]) -> None:
    """A resource's first operand is its place in its list. Code refers to that only once its symbol is gone."""
    if number not in module.nodes:
        return
    lists = []
    for each in operands_of(module.nodes[number]):
        kept = _not_about(module, operands_of(module.nodes.get(each, "")), names)
        records = [operands_of(module.nodes[record]) for record in kept]
        renumbered = [module.add_node([f"i32 {place}", *record[1:]]) for place, record in enumerate(records)]
        is_whole = len(kept) == len(operands_of(module.nodes.get(each, "")))
        lists.append(each if is_whole else module.add_node(renumbered) if kept else "null")
    module.nodes[number] = tuple_of(lists)
