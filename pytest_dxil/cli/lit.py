"""`dxil-lit`: lit's command, with pytest-dxil running the tests."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Mapping
from typing import Any

from pytest_dxil.lit_command.front import fail, run_lit
from pytest_dxil.lit_command.plan import Plan
from pytest_dxil.lit_command.run import Progress


def main(builtin_params: Mapping[str, Any] | None = None) -> None:
    """Takes the place of `lit.main.main`, also in a build tree's `llvm-lit` script."""
    gc.disable()  # Imports and discovery make many objects and no garbage.
    try:
        run_lit(builtin_params or {}, _execute)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails again.
        sys.exit(1)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _execute(plan: Plan, progress: Progress) -> None:
    from pytest_dxil.plugin.lit_command.session import execute  # A command that runs no test need not wait for pytest.

    gc.freeze()
    gc.enable()
    execute(plan, progress)
