"""Edits DXIL containers and reads PDBs, as the library does."""

from __future__ import annotations

from pytest_dxil import dxbc
from pytest_dxil.dxc import interfaces
from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.results import Blob, Result

_E_CONTAINER_INVALID, _E_MISSING_PART = 0x80AA000D, 0x80AA0012


def keep_only(container: bytes, code: bytes) -> bytes:
    """Return an unsigned container of one part."""
    part = dxbc.find_part(container, code)
    if part is None:
        raise ComError(_E_CONTAINER_INVALID if dxbc.split(container) is None else _E_MISSING_PART)
    return dxbc.join([(code, part)])


class ContainerBuilder:
    """IDxcContainerBuilder."""

    def __init__(self, library: Library, container: Source) -> None:
        self._library = library
        self._builder = library.create(*interfaces.CONTAINER_BUILDER)
        self._builder.call(3, library.blob(container))

    def remove(self, code: bytes) -> None:
        self._builder.call(5, int.from_bytes(code, "little"))

    def replace(self, code: bytes, content: Source) -> None:
        number = int.from_bytes(code, "little")
        self._builder.invoke(5, number)  # It fails if there is none yet.
        self._builder.call(4, number, self._library.blob(content))

    def build(self) -> Result:
        """With a new root signature, this also checks it against the shader."""
        return self._builder.get(Result, 6)


class Pdb:
    """IDxcPdbUtils."""

    def __init__(self, library: Library, content: Source) -> None:
        self._utils = library.create(*interfaces.PDB_UTILS)
        self._utils.call(3, library.blob(content))

    def sources(self) -> dict[str, Blob]:
        return {name: self._utils.get(Blob, 5, index) for index, name in enumerate(self._strings(4, 6))}

    @property
    def flags(self) -> list[str]:
        return self._strings(7, 8)

    @property
    def defines(self) -> list[str]:
        return self._strings(13, 14)

    @property
    def profile(self) -> str:
        return self._utils.get_string(15, counted=True)

    @property
    def entry(self) -> str:
        return self._utils.get_string(16, counted=True)

    @property
    def main_file(self) -> str:
        return self._utils.get_string(17, counted=True)

    def _strings(self, count_slot: int, item_slot: int) -> list[str]:
        count = self._utils.get_number(count_slot)
        return [self._utils.get_string(item_slot, index, counted=True) for index in range(count)]
