"""`dxr`: hands its whole command line to the library's rewriter."""

from __future__ import annotations

from pytest_dxil.dxc.com import E_INVALIDARG
from pytest_dxil.dxc.commands import about, dxc_options
from pytest_dxil.dxc.commands.run import ServedRun
from pytest_dxil.dxc.options import DRIVER, REWRITE


def main(run: ServedRun) -> int:
    options = dxc_options.read(run, run.words, DRIVER | REWRITE)
    dxc_options.refuse_other_library(options)
    if about.answer(run, options):
        return 0
    if error := dxc_options.syntax_error(options) or ("" if options.input else dxc_options.NO_INPUT):
        return _reject(run, error.encode())
    result = run.library.rewrite(run.read(options.input), options.input, run.request.argv)
    # An option that only the executable knows is the rewriter's error. The executable finds any other first.
    if result.status == E_INVALIDARG and not result.errors.startswith(b"Unknown argument"):
        return _reject(run, result.errors)
    run.show_errors(result, warnings=options.has("no-warnings"))  # The executable has this switch inverted.
    output = options.value("Fo")
    if not output:
        run.console_blob(result.blob)
    elif result.ok:
        run.write_blob(output, result.blob, dxc_options.text_code_page(options))
        run.print(f"Rewrite output: {output}")
    return 0


def _reject(run: ServedRun, error: bytes) -> int:
    run.print(b"dxc failed : %s\n" % error, error=True)
    return 1
