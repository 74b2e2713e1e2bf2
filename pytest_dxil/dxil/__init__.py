"""The DXIL database: DXC's operations, passes, rules and intrinsics, typed and read-only."""

from pytest_dxil.dxil.loading import load
from pytest_dxil.dxil.model import Database, Operation

__all__ = ["Database", "Operation", "load"]
