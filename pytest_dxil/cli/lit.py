"""`dxil-lit`: lit's command, with pytest-dxil running the tests."""

from __future__ import annotations

import gc
import io
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pytest_dxil.errors import InputError

if TYPE_CHECKING:
    from pytest_dxil.lit_command.plan import Plan
    from pytest_dxil.lit_command.progress import Progress


def main(builtin_params: Mapping[str, Any] | None = None) -> None:
    """Takes the place of `lit.main.main`, also in a build tree's `llvm-lit` script."""
    gc.disable()  # Imports and discovery make many objects and no garbage.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        from pytest_dxil.lit_command.front import run_lit

        run_lit(builtin_params or {}, _execute)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails again.
        sys.exit(1)
    except (InputError, OSError, UnicodeEncodeError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"dxil-lit: error: {cause}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _execute(plan: Plan, progress: Progress) -> None:
    from pytest_dxil.plugin.lit_command import execute  # A command that runs no test need not wait for pytest.

    gc.freeze()
    gc.enable()
    execute(plan, progress)
