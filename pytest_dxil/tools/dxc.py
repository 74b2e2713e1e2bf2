"""Serves DXC's executables from its library."""

from __future__ import annotations

from typing import Any

from pytest_dxil.command import Command, Tool
from pytest_dxil.dxc.locate import choose
from pytest_dxil.dxc.session import Session


class DxcTools:
    def __init__(self, library: str | None) -> None:
        self._session = Session(choose(library))

    def find(self, command: Command) -> Tool | None:
        return None

    def session(self, config: Any) -> Session:
        return self._session

    def describe(self, config: Any) -> str:
        return f"DXC library: {self._session.choice}"

    def close(self) -> None:
        self._session.close()
