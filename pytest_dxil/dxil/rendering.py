"""Renders the database through templates, for `dxil-db gen` and `dxil-db show`.

A new kind of output is a template and a row of `KINDS`. The filters keep a description text in each language.
"""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from pytest_dxil.dxil.model import FLAGS, STAGES, Database, Intrinsic, Operand, Operation, Version, unknown
from pytest_dxil.errors import InputError, nearest_names

_TEMPLATES = Path(__file__).with_name("templates")


class Kind(NamedTuple):
    template: str
    summary: str


KINDS = {
    "docs-ref": Kind("reference.html", "a searchable HTML reference"),
    "docs-spec": Kind("specification.rst", "reStructuredText tables; HTML with --html"),
    "inst-header": Kind("instructions.h", "C++ wrappers for instructions and operations"),
    "enums": Kind("enums.h", "C++ enumerations"),
    "oloads": Kind("overloads.h", "C++ table of operation properties and function signatures"),
    "valfns": Kind("predicates.h", "C++ range predicates, and shader model and stage checks"),
    "passes": Kind("passes.h", "C++ table of passes and their options"),
    "valrules": Kind("rules.h", "C++ table of validation rules"),
    "intrinsics": Kind("intrinsics.h", "C++ table of HLSL intrinsics"),
    "sigpoints": Kind("signature_points.h", "C++ tables of signature points and semantics"),
}


def generate(kind: str, database: Database) -> str:
    """Return the text of one of `KINDS`."""
    if kind not in KINDS:
        raise unknown("kind", kind, list(KINDS))
    uses = {(each.semantic, each.point): each for each in database.interpretations}
    # A later DXC may have stages that we do not know.
    stages = list(dict.fromkeys([*STAGES, *(stage for each in database.operations for stage in each.stages)]))
    return render(KINDS[kind].template, db=database, flags=FLAGS, stages=stages, uses=uses)


def rst_to_html(text: str) -> str:
    from docutils.core import publish_string
    from docutils.writers import get_writer_class

    settings = {"raw_enabled": False, "file_insertion_enabled": False, "_disable_config": True}
    page: bytes = publish_string(text, writer=get_writer_class("html5")(), settings_overrides=settings)
    return page.decode()


def show(database: Database, key: str) -> str:
    """Describe every operation, pass, rule and intrinsic that `key` names."""
    name = key.lower().removeprefix("-")
    found = {
        "operations": _operations(database, key),
        "passes": [each for each in database.passes if name in (each.name.lower(), each.cpp_class.lower())],
        "rules": [each for each in database.rules if name in (each.name.lower(), each.identifier.lower())],
        "intrinsics": _by_opcode(each for each in database.intrinsics if name in _spellings(each)),
    }
    if not any(found.values()):
        raise _unknown(database, key)
    texts = (render(f"show/{kind}.txt", db=database, found=each) for kind, each in found.items() if each)
    return "\n".join(texts)


def _operations(database: Database, key: str) -> list[Operation]:
    """Return the operation with this opcode or name, or else each one of this class."""
    try:
        return [database.operation(int(key, 16 if key.lower().startswith("0x") else 10))]
    except ValueError:
        name = key.removeprefix("@").removeprefix("dx.op.").partition(".")[0]
        named, of_class = database.find(name), list(database.of_class(name))
        return [named] if named and (name == key or not of_class) else of_class


def _spellings(intrinsic: Intrinsic) -> list[str]:
    owner = intrinsic.namespace.removesuffix("Methods")
    spellings = (intrinsic.name, intrinsic.identifier, f"{owner}.{intrinsic.name}", f"{owner}::{intrinsic.name}")
    return [each.lower() for each in spellings]


def _by_opcode(intrinsics: Iterable[Intrinsic]) -> list[list[Intrinsic]]:
    groups: dict[int, list[Intrinsic]] = {}
    for each in intrinsics:
        groups.setdefault(each.opcode, []).append(each)
    return list(groups.values())


def _unknown(database: Database, key: str) -> InputError:
    operations = [each.name for each in database.operations]
    others = [each.name for each in database.passes] + [each.name for each in database.rules]
    others += [each.name for each in database.intrinsics]

    def resembles(names: list[str]) -> bool:
        return bool(nearest_names(key, names, cutoff=0.7)) or any(key.lower() in name.lower() for name in names)

    if not resembles(others):
        return unknown("operation", key, operations)
    other = unknown("pass, rule or intrinsic", key, others)
    return InputError(f"{unknown('operation', key, operations)}\n{other}") if resembles(operations) else other


def render(template: str, *, folder: Path = _TEMPLATES, **values: Any) -> str:
    """Render `template`.jinja. One in another `folder` can extend those of this package."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, _TEMPLATES]),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update({each.__name__: each for each in _FILTERS})
    return environment.get_template(f"{template}.jinja").render(values)


def comment(text: str, prefix: str = "// ") -> str:
    lines = textwrap.wrap(" ".join(text.split()), 100 - len(prefix), break_long_words=False, break_on_hyphens=False)
    # A final backslash, or its trigraph, would join the next line to the comment.
    return "\n".join(prefix + line + ("." if line.endswith(("\\", "??/")) else "") for line in lines)


def c_string(text: str) -> str:
    escaped = re.sub(rb'["\\?]', rb"\\\g<0>", text.encode())
    return '"' + re.sub(rb"[^ -~]", lambda byte: b"\\%03o" % byte[0][0], escaped).decode() + '"'


def c_bool(value: object) -> str:
    return "true" if value else "false"


def in_ranges(numbers: Iterable[int], indent: int = 9) -> str:
    """Return a C++ test of whether `op` is among `numbers`."""
    tests = []
    for _, members in itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in members]
        if len(run) == 1:
            tests.append(f"op == {run[0]}u")
        else:  # Compilers warn that an unsigned number is always at least 0.
            tests.append(f"(op >= {run[0]}u && op <= {run[-1]}u)" if run[0] else f"op <= {run[-1]}u")
    return (" ||\n" + " " * indent).join(tests) or "((void)op, false)"


def bit_mask(members: Iterable[str], universe: Sequence[str]) -> str:
    return f"{sum(1 << universe.index(member) for member in set(members)):#x}u"


def having(records: Iterable[Any], field: str, member: str) -> list[Any]:
    return [record for record in records if member in getattr(record, field)]


def rst(value: object) -> str:
    text = re.sub(r"[\\*`_|:@]", r"\\\g<0>", " ".join(str(value).split()))
    # Otherwise a text like "- x" or "a) x" would start a list.
    return text if re.match(r"\d+\.\d|[a-zA-Z\d]+($|[^.)a-zA-Z\d])|$", text) else "\\ " + text


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def needs(operation: Operation) -> str:
    translated = operation.translated_shader_model
    return dotted(operation.shader_model) + (f" ({dotted(translated)} when linked)" if translated else "")


def overload_text(operation: Operation) -> str:
    sets = operation.overload_sets
    if len(sets) > 1:
        return "; ".join(f"$T{index or ''}: {', '.join(each)}" for index, each in enumerate(sets))
    return ", ".join(operation.overloads) or "none"


def operand_type(operand: Operand, database: Database) -> str:
    facts = [operand.type]
    if operand.unsigned:
        facts.append("unsigned")
    if operand.constant:
        facts.append("constant")
    if operand.max_value is not None:
        facts.append(f"at most {operand.max_value}")
    for enum in database.enums:
        if enum.name == operand.enum:
            facts.append(f"{enum.name} ({', '.join(f'{each.name}={each.value}' for each in enum.values)})")
    return ", ".join(facts)


def camel(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


_FILTERS = (
    *(bit_mask, c_bool, c_string, camel, comment, in_ranges, rst),
    *(dotted, having, needs, operand_type, overload_text),
)
