"""The built-in generators of CHECK lines, by the names that a test's marker gives them."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pytest_dxil.checks import Check, CheckGenerator, Section, Value, ir
from pytest_dxil.checks.listing import Line, Listing
from pytest_dxil.checks.render import Pieces, substitute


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
        body += [[]] * (line.number > previous.number + 1) + [[line.indent, *line.closed]]
    return Section(name, [*header, *chain(body, follows=True)], rf"^\s*define\s[^@]*{re.escape(name)}\s*\(")


def _header(label: str, rest: Pieces) -> list[Check]:
    """A label can hold no variable."""
    if all(isinstance(piece, str) for piece in rest):
        return [Check("LABEL", [label, *rest])]
    return [Check("LABEL", [label]), Check("SAME", rest)]


_MLIR_NAME = r"[-\w$.]+"
_MLIR_FUNCTION = re.compile(
    rf'\s*(?:[\w.]*func\b[^@%"]*(?P<name>@(?:{_MLIR_NAME}|"[^"]*"))\(?'
    r'|"[\w.]*func"\(\) <\{[^%]*?(?P<generic>sym_name = "[^"]*"))'
)
_MLIR_TOKEN = re.compile(rf'"(?:\\.|[^"\\])*"|(?P<sigil>[%^])(?P<name>{_MLIR_NAME})|#(?P<alias>(?:map|set|loc)\d*)\b')
_MLIR_RESULTS = re.compile(rf"\s*(?:%{_MLIR_NAME}(?::\d+)?,? )+= ")


def mlir(output: str) -> list[Section]:
    def cut(line: str, definitions: Counter[str]) -> Pieces:
        # Sibling regions use the same names again, for other values.
        if results := _MLIR_RESULTS.match(line):
            definitions.update(re.findall(f"%({_MLIR_NAME})", results[0]))
        return substitute([line], _MLIR_TOKEN, lambda token: _mlir_value(token, definitions))

    sections = []
    for start, lines in _stretches(output, _MLIR_FUNCTION):
        definitions: Counter[str] = Counter()
        header, name, source = [], "the start", ""
        if start:
            name = start["name"] or start["generic"]
            source = rf"^\s*[\w.\"]*func\b.*{re.escape(name)}(?![-\w$.])"
            label = "sym_name" if start["generic"] and "#" in start[0] else ""
            header = _header(start[0][start[0].index(label) :].strip(), cut(start.string[start.end() :], definitions))
        body = [cut(line.rstrip(), definitions) for line in lines]
        sections.append(Section(name, [*header, *chain(body, follows=bool(start))], source))
    return sections


def _mlir_value(token: re.Match[str], definitions: Counter[str]) -> Pieces:
    if token["alias"]:
        return ["#", Value(token["alias"], "[a-z]+[0-9]*", token["alias"].upper(), "#", shared=True)]
    if not token["sigil"]:
        return [token[0]]
    sigil, name = token.group("sigil", "name")
    variable = ("VAL_" if sigil == "%" else "BB") + name if name.isdigit() else name.upper()
    return [sigil, Value(name, "[^ ,:()#]+", variable, f"{sigil}{definitions[name]}")]


_SPIRV_FUNCTION = re.compile(r"\s*(?P<id>%\w+) = OpFunction ")
_SPIRV_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|%(?P<id>\d+)\b')
# These hold the source's path and text, which may span lines.
_SPIRV_SOURCE = re.compile(r'^.*\bOp(?:String|Source\w*|ModuleProcessed)\b[^"\n]*"(?:\\.|[^"\\])*".*$', re.MULTILINE)


def spirv(output: str) -> list[Section]:
    """Numbered ids become variables. Friendly names such as `%float` say what they are, so they stay."""

    def cut(line: str) -> Pieces:
        return substitute([ir.without_comment(line).strip()], _SPIRV_TOKEN, _spirv_value)

    sections = []
    for start, lines in _stretches(_SPIRV_SOURCE.sub("", output), _SPIRV_FUNCTION):
        header, name = [], "the declarations"
        if start:
            is_named = not start["id"][1:].isdigit()
            name = start["id"] if is_named else "OpFunction"
            label: Pieces = [f"{name} = OpFunction" if is_named else "= OpFunction", Value(" ", " ")]
            header = [Check("LABEL", label[:1] if is_named else label), Check("SAME", cut(start.string[start.end() :]))]
        sections.append(Section(name, [*header, *chain(map(cut, lines), follows=bool(start))]))
    return sections


def _spirv_value(token: re.Match[str]) -> Pieces:
    return [Value(token[0], "%[0-9]+", f"ID{token['id']}", shared=True) if token["id"] else token[0]]


def _stretches(output: str, opening: re.Pattern[str]) -> list[tuple[re.Match[str] | None, list[str]]]:
    """Cut the output before each line that opens a function."""
    stretches: list[tuple[re.Match[str] | None, list[str]]] = [(None, [])]
    for line in output.split("\n"):
        if start := opening.match(line.rstrip()):
            stretches.append((start, []))
        else:
            stretches[-1][1].append(line)
    return stretches


BUILT_IN: dict[str, CheckGenerator] = {"llvm-ir": llvm_ir, "dxil": llvm_ir, "mlir": mlir, "spirv": spirv, "text": text}
