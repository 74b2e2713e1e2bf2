"""SPIR-V as words and as text. The names here are public; the modules below are not."""

from pytest_dxil.spirv.fixture import Spirv
from pytest_dxil.spirv.grammar import SpirvError, is_available
from pytest_dxil.spirv.writer import Builder, Instruction

__all__ = ["Builder", "Instruction", "Spirv", "SpirvError", "is_available"]
