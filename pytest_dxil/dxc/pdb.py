"""The sources and options that a PDB, or a container with debug information, records."""

from __future__ import annotations

from pytest_dxil.dxc import interfaces
from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.results import Blob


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
