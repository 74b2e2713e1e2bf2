"""`dxc` preprocesses, compiles, links or reads a container, and `dxl` is `dxc -link`."""

from __future__ import annotations

import os

from pytest_dxil.dxc.com import E_INVALIDARG, ComError
from pytest_dxil.dxc.commands import about, dxc_options
from pytest_dxil.dxc.commands.dxc_outputs import Outputs
from pytest_dxil.dxc.commands.run import ServedRun
from pytest_dxil.dxc.containers import Pdb
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.results import Blob, Result

_SHORTEST_SOURCE = 4
_OLD_PROFILES = {
    *(f"{stage}_4_{minor}" for stage in ("ps", "vs", "gs", "cs") for minor in (0, 1)),
    *(f"{stage}_5_{minor}" for stage in ("ps", "vs", "gs", "cs", "hs", "ds") for minor in (0, 1)),
}


def main(run: ServedRun) -> int:
    options = dxc_options.read(run, [*run.words, "-link"] if run.request.name == "dxl" else run.words)
    dxc_options.refuse_other_library(options)
    dxc_options.refuse_external_validator(run)
    if about.answer(run, options):
        return 0
    warnings, error = dxc_options.check(run, options)
    if warnings or error:
        run.print(f"dxc {'failed' if error else 'warning'} : {warnings}{error}\n", error=True)
    if error:
        return 1
    if options.has("verbose"):  # The executable says so even when no path follows.
        run.print("Loading external dxil.dll from ")
    if options.has("P", "Po") and options.value("Fi", "default"):
        return _preprocess(run, options)
    outputs = Outputs(run, options)
    if options.has("dumpbin"):
        return outputs.deliver(run.read(options.input))
    return (_link if options.has("link") else _compile)(run, options, outputs)


def _preprocess(run: ServedRun, options: Options) -> int:
    source, output = dxc_options.preprocess_paths(run, options)
    result = run.library.preprocess(run.read(source), source, options.core_arguments, options.defines)
    run.show_errors(result, warnings=True)
    if result.ok:
        run.write_blob(output, result.blob, dxc_options.text_code_page(options))
    return 0


def _link(run: ServedRun, options: Options, outputs: Outputs) -> int:
    libraries = ((path, run.read(path)) for path in options.input.split(";"))
    result = run.library.link(libraries, options.entry, options.profile, options.core_arguments)
    if not result.ok:
        if result.error_blob:
            run.print(b"Link failed:\n" + result.errors)
        return 1
    if container := result.blob:
        outputs.deliver(container)
    return 0


def _compile(run: ServedRun, options: Options, outputs: Outputs) -> int:
    source = run.read(options.input)
    if source.size < _SHORTEST_SOURCE:
        raise ComError(E_INVALIDARG)
    result = (_compile_again if options.has("recompile") else compile_source)(run, options, source)
    outputs.report_errors(result)
    if (result.ok or outputs.is_text) and (product := result.blob):
        outputs.deliver(product, result)
        outputs.deliver_by_products(result)
    return result.status if os.name == "nt" else result.status & 0xFF


def compile_source(run: ServedRun, options: Options, source: Blob) -> Result:
    profile, arguments = options.profile, options.core_arguments
    if options.has("ast-dump", "ast-dump-implicit"):
        arguments.append("-ast-dump")
    if profile in _OLD_PROFILES:
        run.print("warning: Promoting older shader model profile to 6.0 version.\n", error=True)
        if not profile.endswith("5_1"):
            arguments.append("-flegacy-resource-reservation")
        profile = f"{profile[:2]}_6_0"
    job = (source, options.input, options.entry, profile, arguments, options.defines)
    return run.library.compile(*job, with_pdb=bool(options.value("Fd")))


def _compile_again(run: ServedRun, options: Options, container: Blob) -> Result:
    """Compile the sources that the debug information holds, with the options that it records."""
    pdb = Pdb(run.library, container)
    sources = pdb.sources()
    if pdb.main_file not in sources:
        raise ComError(E_INVALIDARG)

    def include(name: str) -> Blob | None:
        return sources.get(name.replace("\\", "/").replace("/", os.sep))

    job = (sources[pdb.main_file], pdb.main_file, pdb.entry, pdb.profile, pdb.flags, pdb.defines, include)
    return run.library.compile(*job, with_pdb=bool(options.value("Fd")))
