"""The template environment, with the filters that keep a description text in C++, reStructuredText and HTML."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from pytest_dxil.dxil.model import Database, Operand, Operation, Version

_TEMPLATES = Path(__file__).with_name("templates")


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
