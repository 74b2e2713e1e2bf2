"""Reads a command line as `dxc` and `dxr` do, and spells anew the options that reach the library."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

# The numbers are those in DXC's own table, so that `own_options` can take them as they are.
DRIVER, CORE, REWRITE = 1 << 13, 1 << 15, 1 << 17
"""Who reads an option: the executable, the compiler in the library, the rewriter."""

KINDS = FLAG, JOINED, SEPARATE, COMMA_JOINED, MULTIPLE, JOINED_OR_SEPARATE = 3, 4, 5, 7, 8, 9


class Spec(NamedTuple):
    name: str
    kind: int
    readers: int
    value_count: int


# It joins all releases up to v1.10.2605 and v1.9.2607. A library refuses the options of the compiler that it lacks.
# A name after `/` may start with `-` or `/`, one after `-` only with that. `:N` is the number of values.
_ROWS = {
    (FLAG, CORE): """
        --all-warnings /all-resources-bound /all_resources_bound /disable-lifetime-markers /enable-lifetime-markers
        /export-shaders-only /fcgl -fdiagnostics-show-option -fdisable-loc-tracking
        -ffinite-math-only -fnew-inlining-behavior -fno-diagnostics-show-option
        -fno-finite-math-only /force-zero-store-lifetimes -ftime-report -ftime-trace /Gec /Ges /Gfa /Gfp /Gis -H
        /ignore-line-directives /ignore-opt-semdefs /no-legacy-cbuf-layout /not_use_legacy_cbuf_load /O0 /O1 /O2 /O3
        /Od /Odump /pack-optimized /pack-prefix-stable /pack_optimized /pack_prefix_stable
        /preserve-intermediate-values /print-after-all /print-before-all /Qembed_debug /Qkeep_reflect_in_dxil
        /Qpdb_in_private /Qsource_in_debug_module /Qstrip_reflect_from_dxil -Qunused-arguments /recompile
        /res-may-alias /res_may_alias /skip-serialization /Vd /Vi -Wall -Wdeprecated /WX /Zi /Zpc /Zpr /Zs /Zsb /Zss
    """,
    (FLAG, CORE | DRIVER): """
        /ast-dump /ast-dump-implicit -fspv-enable-maximal-reconvergence -fspv-fix-func-call-arguments
        -fspv-flatten-resource-arrays -fspv-preserve-bindings -fspv-preserve-interface -fspv-print-all
        -fspv-reduce-load-size -fspv-reflect -fspv-use-legacy-buffer-matrix-order -fvk-allow-rwstructuredbuffer-arrays
        -fvk-auto-shift-bindings -fvk-invert-y -fvk-support-nonzero-base-instance -fvk-use-dx-layout
        -fvk-use-dx-position-w -fvk-use-gl-layout -fvk-use-scalar-layout /M /MD /P /Qstrip_debug /Qstrip_priv
        /Qstrip_reflect /Qstrip_rootsignature -spirv -fdiagnostics-color /flegacy-resource-reservation
        -fspv-use-descriptor-heap -fspv-use-emulated-heap -fspv-use-unknown-image-format -fspv-use-vulkan-memory-model
        -fvk-support-nonzero-base-vertex -metal /Po
    """,
    (FLAG, CORE | REWRITE): """
        /disable-payload-qualifiers /enable-16bit-types /enable-payload-qualifiers /flegacy-macro-expansion /no-warnings
    """,
    (FLAG, DRIVER): """
        /? /Cc /disable-exception-handling /dumpbin /extractrootsignature /help --help --help-hidden /link /Lx /Ni /No
        /nologo --version -v -verbose
    """,
    (FLAG, REWRITE): """
        /decl-global-cb /extract-entry-uniforms /global-extern-by-default /keep-user-macro /line-directive
        /remove-unused-functions /remove-unused-globals /skip-fn-body /skip-static /unchanged
    """,
    (JOINED, CORE): "-fdiagnostics-format= -ferror-limit= -ftime-trace-granularity= -ftime-trace= -W",
    (JOINED, CORE | DRIVER): """
        -fspv-debug= -fspv-entrypoint-name= -fspv-extension= -fspv-target-env= -fvk-stage-io-order= -verify
        -Wno-vk-emulated-features -Wno-vk-ignored-features
    """,
    (COMMA_JOINED, CORE): "-Oconfig=",
    (JOINED_OR_SEPARATE, CORE): "/denorm /force-rootsig-ver /force_rootsig_ver /T",
    (JOINED_OR_SEPARATE, CORE | DRIVER): "/Fd /Fe /Fi /Fo /import-binding-table /MF /setprivate /setrootsignature",
    (JOINED_OR_SEPARATE, CORE | REWRITE): "/D /E /I",
    (JOINED_OR_SEPARATE, DRIVER): "/Fc /Fh /getprivate /verifyrootsignature /Vn",
    (SEPARATE, CORE): """
        /auto-binding-space /default-linkage /exports /ignore-semdef /override-semdef /precise-output /print-after
        /print-before /rootsig-define /select-validator /validator-version
    """,
    (SEPARATE, CORE | DRIVER): """
        /binding-table-define /encoding /Fre /Frs /Fsh /memdep-block-scan-limit /opt-disable /opt-enable
    """,
    (SEPARATE, CORE | REWRITE): "/HV",
    (SEPARATE, DRIVER): "/external /external-fn",
    (MULTIPLE, CORE | DRIVER): """
        -fvk-b-shift:2 -fvk-bind-globals:2 -fvk-bind-register:4 -fvk-s-shift:2 -fvk-t-shift:2 -fvk-u-shift:2
        /opt-select:2 -vkbr:4
        -fspv-max-id:1 -fvk-bind-counter-heap:2 -fvk-bind-resource-heap:2 -fvk-bind-sampler-heap:2
    """,
}

ALIASES = {"?": "help", "all-warnings": "Wall", "v": "verbose", "Vi": "H", "vkbr": "fvk-bind-register"}


def _specs_by_spelling() -> dict[str, Spec]:
    specs = {}
    for (kind, readers), row in _ROWS.items():
        for word in row.split():
            spelling, _, count = word.partition(":")
            spec = specs[spelling] = Spec(spelling.lstrip("-/"), kind, readers, int(count or 1))
            if spelling.startswith("/"):
                specs[f"-{spec.name}"] = spec
    return specs


SPECS = _specs_by_spelling()
NAMES = frozenset(spec.name for spec in SPECS.values())


_LONGEST_SPELLING = max(map(len, SPECS))


class Option(NamedTuple):
    name: str
    """Without its `-` or `/`, and with an alias resolved. Empty for an input file."""
    values: tuple[str, ...]
    core_words: tuple[str, ...] = ()
    """What the library is given for it."""


class Options:
    """A parsed command line. It never raises: `unknown` and `missing` hold what was wrong."""

    def __init__(
        self, words: Sequence[str], readers: int = CORE | DRIVER, specs: Mapping[str, Spec] | None = None
    ) -> None:
        """`specs` is one library's own table, to be used in place of ours."""
        self._specs = specs
        self.items: list[Option] = []
        self.unknown: list[str] = []
        self.missing = ""
        """The last option, if the line ends before its values."""
        rest = iter(words)
        for word in rest:
            if word:
                self._read(word, rest, readers)
        self._last = {option.name: option for option in self.items}

    def add_input(self, path: str) -> None:
        """Add the input apart from the words, since a path may start like an option."""
        self.items.append(Option("", (path,)))
        self._last[""] = self.items[-1]

    def has(self, *names: str) -> bool:
        """Tell whether any of the options was given."""
        return not self._last.keys().isdisjoint(names)

    def value(self, name: str, default: str = "") -> str:
        """Return the option's last value."""
        return self._last[name].values[0] if name in self._last else default

    def values(self, name: str) -> list[str]:
        return [value for option in self.items if option.name == name for value in option.values]

    @property
    def input(self) -> str:
        return self.value("")

    @property
    def profile(self) -> str:
        return self.value("T")

    @property
    def entry(self) -> str:
        """The entry point that the executable passes on."""
        return "lib.no::entry" if self.profile.startswith("lib_") else self.value("E") or "main"

    @property
    def defines(self) -> list[str]:
        return [define for define in self.values("D") if define]

    @property
    def core_arguments(self) -> list[str]:
        return [word for option in self.items for word in option.core_words]

    def _read(self, word: str, rest: Iterator[str], readers: int) -> None:
        specs = self._specs
        for spelling, spec in _among(specs, word, readers) if specs else _candidates(word[:_LONGEST_SPELLING], readers):
            try:
                values = _take_values(spec, word[len(spelling) :], rest)
            except StopIteration:
                self.missing = word
                return
            if values is not None:
                self.items.append(_option(spec, spelling, values))
                return
        if word.startswith("-") and word != "-":
            self.unknown.append(word)
        else:  # An absolute path is an input, unless it starts like an option.
            self.items.append(Option("", (word,)))


@functools.lru_cache(maxsize=4096)
def _candidates(start: str, readers: int) -> list[tuple[str, Spec]]:
    return _among(SPECS, start, readers)


def _among(specs: Mapping[str, Spec], start: str, readers: int) -> list[tuple[str, Spec]]:
    """Return the options that a word with this start may be, longest first."""
    spellings = (start[:length] for length in range(len(start), 1, -1))
    return [(each, specs[each]) for each in spellings if each in specs and specs[each].readers & readers]


def _take_values(spec: Spec, joined: str, rest: Iterator[str]) -> tuple[str, ...] | None:
    """Return None if the text joined to the option's name means that this is another option."""
    if spec.kind == JOINED:
        return (joined,)
    if spec.kind == COMMA_JOINED:
        return tuple(filter(None, joined.split(",")))
    # One word may hold an option, spaces and its value.
    if spec.kind == JOINED_OR_SEPARATE or (spec.kind == SEPARATE and joined.startswith(" ")):
        return (joined.lstrip(" ") or next(rest),)
    if joined:
        return None
    return () if spec.kind == FLAG else tuple([next(rest) for _ in range(spec.value_count)])


@functools.lru_cache(maxsize=4096)
def _option(spec: Spec, spelling: str, values: tuple[str, ...]) -> Option:
    name = ALIASES.get(spec.name, spec.name)
    if not spec.readers & CORE:
        return Option(name, values)
    if name != spec.name:
        spelling = f"-{name}"
    is_joined = spec.kind in (JOINED, COMMA_JOINED)
    return Option(name, values, (spelling + ",".join(values),) if is_joined else (spelling, *values))
