"""The options of DXC's executables: how each is spelt, takes its values, and who reads it.

It joins all releases up to v1.10.2605 and v1.9.2607. A library refuses the options of the compiler that it lacks.
"""

from __future__ import annotations

from typing import NamedTuple

CORE, DRIVER, REWRITE = 1, 2, 4
"""Who reads an option: the compiler in the library, the executable, the rewriter."""

FLAG, JOINED, COMMA_JOINED, JOINED_OR_SEPARATE, SEPARATE, MULTIPLE = range(6)


class Spec(NamedTuple):
    name: str
    kind: int
    readers: int
    value_count: int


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
