"""The built-in generators of CHECK lines, by the names that a test's marker gives them."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pytest_dxil.checks import Check, CheckGenerator, Section, Value, assembly, ir
from pytest_dxil.checks import mlir as mlir_text
from pytest_dxil.checks.listing import Line, Listing
from pytest_dxil.checks.read import Language, read
from pytest_dxil.checks.render import LINE_END, LINE_START, Pieces, substitute
from pytest_dxil.checks.writer import Namer


def chain(lines: Iterable[Pieces | None], follows: bool) -> Iterator[Check]:
    """Check consecutive lines, with their patterns in one column. An empty line is skipped; None must be empty."""
    for line in lines:
        if line is None:
            yield Check("EMPTY")
        elif line:
            yield Check("NEXT", [" ", *line]) if follows else Check("PLAIN", ["      ", *line])
        follows = line is None or bool(line)


def text(output: str) -> list[Section]:
    checks: list[Check] = []
    follows = False
    for line in output.rstrip().split("\n"):
        if line.strip():
            checks.append(Check("NEXT" if follows else "PLAIN", [line]))
        elif follows and not line:
            checks.append(Check("EMPTY"))
        follows = bool(line.strip()) or (follows and not line)
    return [Section("the output", checks)]


_UNSTABLE_METADATA = re.compile(r"!(?:llvm\.|dx\.source\.|dx\.valver|dx\.version|\d)")


def llvm_ir(output: str) -> list[Section]:
    """Also for DXIL, whose opcodes are constants and whose signatures and resources are named metadata."""
    listing = Listing(output)
    outside = [line for line in listing.lines if not line.function]
    variables = [line for line in outside if line.text.startswith("@")]
    sections = [_unordered("the globals", variables)]
    sections += [_ir_function(listing.lines[body.start : body.stop]) for body in listing.bodies.values()]
    code = [line.text for line in listing.lines if line.function or line.text.startswith("@")]
    used = {f"attributes #{number}" for line in code for number in re.findall(r" #(\d+)", line)}
    attributes = [line for line in outside if line.text.partition(" = ")[0] in used]
    named = [line.text for line in outside if line.text.startswith("!") and not _UNSTABLE_METADATA.match(line.text)]
    # Debug information holds paths, and with DXC the source itself, CHECK lines and all.
    nodes = {node: line for node, line in ir.metadata_nodes(output).items() if not re.search(r"= \w* ?!DI", line)}
    reached = {*named, *map(ir.without_comment, ir.reachable_nodes(nodes, named + code))}
    metadata = [line for line in outside if line.text in reached]
    return [*sections, _unordered("the attributes", attributes), _unordered("the metadata", metadata)]


def _unordered(name: str, lines: Sequence[Line]) -> Section:
    return Section(name, [Check("PLAIN", line.closed) for line in lines])


def _ir_function(lines: Sequence[Line]) -> Section:
    name, (first, *rest) = lines[0].function, lines[0].pieces
    label = lines[0].text.partition(name + "(")[0] + name + "("
    if isinstance(first, str) and first.startswith(label):
        header = _header(label, [first.removeprefix(label), *rest])
    else:  # Its name is a number.
        header = _header(label, [lines[0].text.removeprefix(label)])
    body: list[Pieces] = []
    for previous, line in itertools.pairwise(lines):
        if line.number > previous.number + 1:
            body.append([])
        body.append([line.indent, *line.closed])
    return Section(name, [*header, *chain(body, follows=True)], _ir_source(name[1:].strip('"')))


def _ir_source(name: str) -> str:
    return rf'^\s*define\s[^@]*@"?{re.escape(name)}"?\s*\('


def preface_name(function: str) -> str:
    """Name the section of the lines that belong to a function and come before its label."""
    return f"before {function}"


def _header(label: str, rest: Pieces) -> list[Check]:
    """Return the checks of a function's first line. A label can hold no variable, so those go in a CHECK-SAME."""
    if all(isinstance(piece, str) for piece in rest):
        return [Check("LABEL", [label, *rest])]
    return [Check("LABEL", [label]), Check("SAME", rest)]


def mlir(output: str) -> list[Section]:
    sections: list[Section] = []
    seen: Counter[str] = Counter()
    stretches = mlir_text.stretches(output)
    for stretch, following in zip(stretches, [*stretches[1:], stretches[0]], strict=True):
        if name := stretch.name:
            seen[name] += 1
            checks = [*_header(stretch.label, stretch.lines[0]), *chain(stretch.lines[1:], follows=True)]
            sections.append(Section(name, checks, _mlir_source(name), seen[name]))
            continue
        checks = list(chain(stretch.lines, follows=False))
        if name := following.name:
            sections.append(Section(preface_name(name), checks, _mlir_source(name), seen[name] + 1))
        else:
            sections.append(Section(f"part {stretch.part + 1}", checks, mlir_text.SPLIT_MARKER, stretch.part + 1))
    return sections


def _mlir_source(name: str) -> str:
    bare = re.escape(name.removeprefix("sym_name = ").strip('@"'))
    defined = rf'(?:[\w.]*func|\w+\.(?:module|named_sequence|kernel|graph|class))\s[\w\s<>]*@"?{bare}"?(?![-\w$.])'
    return rf'^\s*(?:{defined}|"[\w.]*func"\(.*sym_name"? = "{bare}")'


# The first number of such a label counts the functions before it, so it moves when one is added.
_ASM_LABEL = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\bL))(?P<kind>BB|CPI|JTI|PC)(?P<number>\d+_(?P<own>\d+))"
    r"|(?:(?<=\bL)|(?<=\$))(?P<counted>tmp|func_[a-z]+|exception|loh|pcrel_hi)(?P<count>\d+)\b"
)
_ASM_OPEN_END = re.compile(r"\d$|^  (?:call[lq]?|bl?|jmp|jal|tail) [\w$.]+$")


def asm(output: str) -> list[Section]:
    return [section for function in assembly.functions(output) for section in _asm_function(function)]


def _asm_function(function: assembly.AsmFunction) -> list[Section]:
    namer, values = Namer(), dict[tuple[str, str], Value]()

    def value(label: re.Match[str]) -> Pieces:
        kind, number = label["kind"] or label["counted"], label["number"] or label["count"]
        if (kind, number) not in values:
            name = namer(kind.upper() + (label["own"] or ""))
            values[kind, number] = Value(number, "[0-9_]+", name, kind, shared=kind == "CPI")
        return [kind, values[kind, number]]

    def cut(line: str) -> Pieces:
        text = assembly.squeezed(line)
        has_comment = bool(function.comment) and f"{function.comment} " in text
        pieces = substitute([text], _ASM_LABEL, value)
        return [*pieces, LINE_END] if not has_comment and _ASM_OPEN_END.search(text) else pieces

    name, body = function.name, function.body
    label: Pieces = [name + function.label[-1]]
    if not function.label.endswith(name + function.label[-1]) or name + function.label[-1] in function.preceding:
        label = [LINE_START, function.label]
    # What comes before the first block differs between object formats. Only directives and labels may be left out.
    first = next((at for at, line in enumerate(body) if not re.match(r"\s*\.|\S+:$", line) or "%bb." in line), 0)
    first = first if first and "%bb." in body[first] else 0
    constants = list(chain(map(cut, function.constants), follows=False))
    lines = [cut(line) or None for line in body[first:]]
    while lines and not lines[-1]:
        lines.pop()
    checks = [Check("LABEL", label), *chain(lines, not first), *chain(map(cut, function.jump_tables), follows=False)]
    return [Section(preface_name(name), constants, _ir_source(name)), Section(name, checks, _ir_source(name))]


_SPIRV_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|%(?P<id>\d+)\b')
# These hold the source's path and text, which may span lines.
_SPIRV_SOURCE = re.compile(r'^.*\bOp(?:String|Source\w*|ModuleProcessed)\b[^"\n]*"(?:\\.|[^"\\])*".*$', re.MULTILINE)


def spirv(output: str) -> list[Section]:
    """Numbered ids become variables. Friendly names such as `%float` say what they are, so they stay."""

    def cut(line: str) -> Pieces:
        return substitute([ir.without_comment(line).strip()], _SPIRV_TOKEN, _spirv_value)

    module = read(_SPIRV_SOURCE.sub("", output), Language.SPIRV)
    starts = [*(function.lines.start for function in module.functions), len(module.lines)]
    sections = [Section("the declarations", list(chain(map(cut, module.lines[: starts[0]]), follows=False)))]
    for function, stop in zip(module.functions, starts[1:], strict=True):
        first, *body = module.lines[function.lines.start : stop]
        is_named = not function.name[1:].isdigit()
        label: Pieces = [f"{function.name} = OpFunction"] if is_named else ["= OpFunction", Value(" ", " ")]
        header = [Check("LABEL", label), Check("SAME", cut(first.partition(" = OpFunction ")[2]))]
        checks = [*header, *chain(map(cut, body), follows=True)]
        sections.append(Section(function.name if is_named else "OpFunction", checks))
    return sections


def _spirv_value(token: re.Match[str]) -> Pieces:
    return [Value(token[0], "%[0-9]+", f"ID{token['id']}", shared=True) if token["id"] else token[0]]


BUILT_IN: dict[str, CheckGenerator] = {
    "llvm-ir": llvm_ir,
    "dxil": llvm_ir,
    "asm": asm,
    "mlir": mlir,
    "spirv": spirv,
    "text": text,
}
