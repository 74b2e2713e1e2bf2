"""What `dxc` and `dxr` make of their options before they start."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pytest_dxil.dxc import own_options
from pytest_dxil.dxc.com import E_INVALIDARG, ComError
from pytest_dxil.dxc.commands.about import names_its_validator
from pytest_dxil.dxc.commands.run import Exit, ServedRun, Unserved
from pytest_dxil.dxc.options import CORE, DRIVER, NAMES, Options
from pytest_dxil.dxc.results import UTF8, WIDE

NO_INPUT = "Required input file argument is missing. use -help to get more information."

_LAST_ERROR = "Cannot specify both /Zss and /Zsb"
"""How `Library.check_options` ends when it found no fault."""
_NEWEST_KNOWN = (1, 10)
_COMPILATION_FLAGS = ("all-resources-bound", "all_resources_bound", "Gfa", "Gfp", "fcgl", "Zi", "Zpc", "Zpr")
_COMPILATION_VALUES = ("E", "T", "force-rootsig-ver", "force_rootsig_ver")


def read(run: ServedRun, words: Sequence[str], readers: int = CORE | DRIVER) -> Options:
    """Parse by our table, which costs nothing. Where releases differ, parse by the library's own."""
    options = Options(words, readers)
    if not (options.unknown or options.has("verbose")):
        return options
    specs = own_options.specs(run.library)
    if not specs and options.unknown and run.library.version() > _NEWEST_KNOWN:
        raise Unserved(f"the option {options.unknown[0]}")
    options = Options(words, readers, specs)
    for option in options.items:
        # The library acts on a new option of its own. What the executable would do with one, we cannot know.
        if option.name and not option.core_words and option.name not in NAMES:
            raise Unserved(f"the option -{option.name}")
    return options


def refuse_external_validator(run: ServedRun) -> None:
    if run.request.external_validator and names_its_validator(run.library):
        raise Unserved("the validator that DXC_DXIL_DLL_PATH names")


def refuse_other_library(options: Options) -> None:
    if options.value("external") or options.value("external-fn"):
        raise Unserved("the options -external and -external-fn")


def syntax_error(options: Options) -> str:
    if options.missing:
        return f"Argument to '{options.missing}' is missing."
    if not options.unknown:
        return ""
    return "" if options.has("Qunused-arguments") else f"Unknown argument: '{options.unknown[0]}'"


def check(run: ServedRun, options: Options) -> tuple[str, str]:
    """Return the warnings and the error that `dxc` has for its options."""
    if error := syntax_error(options):
        return "", error
    words = [word for option in options.items for word in (option.core_words if option.name else option.values)]
    if options.value("Fh"):  # The library does not take it, and would warn of it as of -Fo.
        words += ["-Fo", options.value("Fh")]
    try:
        result = run.library.check_options(words)
    except ComError:  # Such as a number that is none.
        run.print("Argument processing failed - unknown error.\n")
        raise Exit(1) from None
    if result.status != E_INVALIDARG:
        raise Unserved("the option checks of this release")
    report = result.errors.decode()
    if not report.endswith(_LAST_ERROR):
        return "", report
    return report.removesuffix(_LAST_ERROR), _driver_error(options) or _debug_name_error(options)


def text_code_page(options: Options) -> int:
    return UTF8 if options.value("encoding").lower() in ("", "utf8") else WIDE


def preprocess_paths(run: ServedRun, options: Options) -> tuple[str, str]:
    """Return the input and the output of -P or -Po.

    Without -Fi, a file right after -Po is the output, as in FXC. So it is after -P in releases that have no -Po.
    """
    inputs = options.values("")
    source = options.input
    if options.has("Fi"):
        return source, options.value("Fi")
    names = [option.name for option in options.items]
    flag = "P" if options.has("P") else "Po"
    after = len(names) - names[::-1].index(flag)
    if len(inputs) > 1 and names[after : after + 1] == [""] and (flag == "Po" or not run.library.has_option("-Po")):
        output, earlier = options.items[after].values[0], names[:after].count("")
        is_last = earlier == len(inputs) - 1
        return inputs[earlier - 1] if is_last else source, output
    has_suffix = "." in os.path.basename(source)
    return source, (source.rpartition(".")[0] if has_suffix else source) + ".i"


def _driver_error(options: Options) -> str:
    if not options.input:
        return NO_INPUT
    if options.value("Vn") and not options.value("Fh"):
        return "Cannot specify a header variable name when not writing a header."
    if options.has("metal") and options.value("Fc"):
        return "Disassembly of Metal IR not supported (yet)."
    if options.has("dumpbin"):
        return _dumpbin_error(options)
    if not options.profile and not options.has("P", "Po", "recompile"):
        return "Target profile argument is missing"
    return ""


def _dumpbin_error(options: Options) -> str:
    if options.has("H", "ast-dump", "ast-dump-implicit", "M", "MD") or options.value("MF"):
        return "Cannot perform actions related to sources from a binary file."
    levels = [option.name for option in options.items if option.name in ("O0", "O1", "O2", "O3", "Od")]
    has_value = options.defines or any(map(options.value, _COMPILATION_VALUES))
    if options.has(*_COMPILATION_FLAGS) or has_value or levels[-1:] == ["Od"]:
        return "Cannot specify compilation options when reading a binary file."
    return ""


def _debug_name_error(options: Options) -> str:
    if options.has("Zss") and options.has("Zsb"):
        return _LAST_ERROR
    if options.has("Zss") and not options.has("Zi", "Zs", "fspv-debug="):
        return "/Zss requires debug info (/Zi or /Zs)"
    return ""
