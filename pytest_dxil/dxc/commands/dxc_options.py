"""What `dxc` and `dxr` make of their options before they start."""

from __future__ import annotations

import os

from pytest_dxil.dxc.com import E_INVALIDARG, ComError
from pytest_dxil.dxc.commands.run import Exit, Run, Unserved
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.results import UTF8, WIDE

NO_INPUT = "Required input file argument is missing. use -help to get more information."

# The library checks options with the executable's own code, and these two fail the last of its checks. So a compile
# with them stops there, at almost no cost, and reports any earlier error or warning in that release's own words.
_LAST_CHECK = ("-Zss", "-Zsb")
_LAST_ERROR = "Cannot specify both /Zss and /Zsb"
_COMPILATION_FLAGS = ("all-resources-bound", "all_resources_bound", "Gfa", "Gfp", "fcgl", "Zi", "Zpc", "Zpr")
_COMPILATION_VALUES = ("E", "T", "force-rootsig-ver", "force_rootsig_ver")


def refuse_other_library(options: Options) -> None:
    if options.value("external") or options.value("external-fn"):
        raise Unserved("the options -external and -external-fn")


def syntax_error(run: Run, options: Options) -> str:
    if options.missing:
        return f"Argument to '{options.missing}' is missing."
    if not options.unknown:
        return ""
    run.meet_unknown_option(options.unknown[0])
    return "" if options.has("Qunused-arguments") else f"Unknown argument: '{options.unknown[0]}'"


def check(run: Run, options: Options) -> tuple[str, str]:
    """Return the warnings and the error that `dxc` has for its options."""
    if error := syntax_error(run, options):
        return "", error
    words = [word for option in options.items for word in (option.core_words if option.name else option.values)]
    if options.value("Fh"):  # The library does not take it, and would warn of it as of -Fo.
        words += ["-Fo", options.value("Fh")]
    try:
        result = run.library.try_arguments([*words, *_LAST_CHECK])
    except ComError:  # Such as a number that is none.
        run.approximate("a message about its options")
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


def preprocess_paths(options: Options) -> tuple[str, str]:
    """Return the input and the output of -P. Without -Fi, a file right after -P is the output, as in FXC."""
    inputs = options.values("")
    source = options.input
    if options.has("Fi"):
        return source, options.value("Fi")
    names = [option.name for option in options.items]
    after = len(names) - names[::-1].index("P")
    if len(inputs) > 1 and names[after : after + 1] == [""]:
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
    if options.has("dumpbin"):
        return _dumpbin_error(options)
    if not options.profile and not options.has("P", "recompile"):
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
