"""What `dxil-db show` prints: every operation, pass, validation rule and intrinsic that a word names."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_dxil.dxil.model import Database, Intrinsic, Operation, unknown
from pytest_dxil.errors import InputError, nearest_names


def show(database: Database, key: str) -> str:
    from pytest_dxil.dxil import rendering

    name = key.lower().removeprefix("-")
    found = {
        "operations": _operations(database, key),
        "passes": [each for each in database.passes if name in (each.name.lower(), each.cpp_class.lower())],
        "rules": [each for each in database.rules if name in (each.name.lower(), each.identifier.lower())],
        "intrinsics": _by_opcode(each for each in database.intrinsics if name in _spellings(each)),
    }
    if not any(found.values()):
        raise _unknown(database, key)
    texts = (rendering.render(f"show/{kind}.txt", db=database, found=each) for kind, each in found.items() if each)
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
