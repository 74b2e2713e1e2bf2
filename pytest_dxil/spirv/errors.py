"""How SPIR-V goes wrong."""

from __future__ import annotations

from pytest_dxil.errors import InputError


class SpirvError(InputError):
    """The writer or SPIRV-Tools refused an instruction or a module."""
