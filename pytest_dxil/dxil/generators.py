"""What `dxil-db gen` prints. A new kind is a template and a row of `KINDS`."""

from __future__ import annotations

from typing import NamedTuple

from pytest_dxil.dxil.model import FLAGS, STAGES, Database, unknown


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


def find_kind(name: str) -> Kind:
    if name not in KINDS:
        raise unknown("kind", name, list(KINDS))
    return KINDS[name]


def generate(kind: Kind, database: Database) -> str:
    from pytest_dxil.dxil import rendering

    uses = {(each.semantic, each.point): each for each in database.interpretations}
    # A later DXC may have stages that we do not know.
    stages = list(dict.fromkeys([*STAGES, *(stage for each in database.operations for stage in each.stages)]))
    return rendering.render(kind.template, db=database, flags=FLAGS, stages=stages, uses=uses)


def rst_to_html(text: str) -> str:
    from docutils.core import publish_string
    from docutils.writers import get_writer_class

    settings = {"raw_enabled": False, "file_insertion_enabled": False, "_disable_config": True}
    page: bytes = publish_string(text, writer=get_writer_class("html5")(), settings_overrides=settings)
    return page.decode()
