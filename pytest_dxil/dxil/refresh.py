"""Rewrites the shipped data from a checkout of a DXC release: `python -m pytest_dxil.dxil.refresh CHECKOUT`."""

from __future__ import annotations

import argparse
import dataclasses
import json
from typing import Any

from pytest_dxil.dxil.loading import SHIPPED, load
from pytest_dxil.dxil.model import Database
from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically

_LEFT_OUT = frozenset({"description", "remarks", "message", "from_checkout"})


def dump(database: Database) -> str:
    """Return the records as JSON, one to a line, less their defaults and DXC's sentences."""
    sections = []
    for name, value in _facts(database).items():
        if isinstance(value, tuple):
            rows = ",\n".join(json.dumps(row, default=_facts, separators=(",", ":")) for row in value)
            sections.append(f'"{name}": [\n{rows}\n]')
        else:
            sections.append(f'"{name}": {json.dumps(value)}')
    return "{\n" + ",\n".join(sections) + "\n}\n"


def _facts(record: Any) -> dict[str, Any]:
    values = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
    return {field.name: value for field, value in values if field.name not in _LEFT_OUT and value != field.default}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pytest_dxil.dxil.refresh", description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("-o", "--output", default=SHIPPED)
    args = parser.parse_args()
    try:
        write_atomically(args.output, dump(load(args.checkout)).encode())
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
