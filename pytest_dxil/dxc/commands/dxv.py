"""`dxv`: validates a container, or a module that it assembles first."""

from __future__ import annotations

from pytest_dxil import dxbc
from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.commands.dxc_options import refuse_external_validator
from pytest_dxil.dxc.commands.llvm_flags import Flag, Syntax, read_flags
from pytest_dxil.dxc.commands.run import ServedRun
from pytest_dxil.dxc.results import Result

_EDIT_IN_PLACE = 1
_SYNTAX = Syntax(
    "dxil validator", "input dxil file", {"o": Flag("Override output filename for signed container", "filename")}
)


def main(run: ServedRun) -> int:
    path, flags = read_flags(run, _SYNTAX)
    refuse_external_validator(run)
    source = run.read(path)
    original = source.data
    is_container = dxbc.split(original) is not None
    container = source if is_container else _checked(run.library.assemble(source)).data
    _checked(run.library.validate(container, _EDIT_IN_PLACE))
    if "o" in flags and is_container:
        run.write(flags["o"], source.data)
        state = "Unchanged" if source.data[dxbc.DIGEST] == original[dxbc.DIGEST] else "Signed"
        run.print(f'{state} DxilContainer written to "{flags["o"]}"\n')
    elif "o" in flags:
        run.print("Source was not a DxilContainer, no output file written.\n")
    run.print("Validation succeeded.")
    return 0


def _checked(result: Result) -> Result:
    if not result.ok:
        raise ComError(result.status, result.errors.decode(errors="surrogateescape"))
    return result
