"""Writes a small tree that is laid out and configured in the way of a DXC checkout."""

from suites import write

SHADER = "float main(float x : X) : SV_Target { return x * 3; }\n"
MULTIPLIES = "// RUN: %dxc -T ps_6_0 -E main %s | FileCheck %s\n// CHECK: fmul\n" + SHADER

_TEMPLATE = """\
config.tools = "@LLVM_TOOLS_DIR@"
config.objects = "@CLANG_BINARY_DIR@"
config.target_triple = "@TARGET_TRIPLE@"
config.headers = "@HLSL_HEADERS_DIR@"
config.backends = {"spirv": "@ENABLE_SPIRV_CODEGEN@", "metal": "@ENABLE_METAL_CODEGEN@", "later": "@ENABLE_LATER@"}
config.examples = @ENABLE_CLANG_EXAMPLES@
lit_config.load_config(config, "@CLANG_SOURCE_DIR@/test/lit.cfg")
"""
_CONFIG = r"""
import re, subprocess
import lit.formats, lit.util

if not hasattr(config, "tools"):
    if site := lit_config.params.get("clang_site_config"):
        lit_config.load_config(config, site)
        raise SystemExit
    lit_config.fatal("there is no site config")
config.name = "Clang"
config.suffixes = [".hlsl", ".test"]
config.test_format = lit.formats.ShTest(sys.platform != "win32")
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.objects, "test")
config.environment["PATH"] = os.pathsep.join([config.tools, config.environment["PATH"]])
config.substitutions += [("%dxc", lit.util.which("dxc", config.tools)), ("%headers", config.headers)]
for name in ("FileCheck", "opt"):
    path = lit.util.which(name, config.tools) or f"{config.tools}/{name}"
    config.substitutions.append((rf"(?<![-\w]){name}\b", path))
config.available_features.update(name for name, state in config.backends.items() if state == "ON")
version = subprocess.run([lit.util.which("dxc", config.tools), "--version"], stdout=subprocess.PIPE).stdout.decode()
newest = int(re.match(r"\S*dxcompiler\.\w+: 1\.(\d+).", version)[1])
config.available_features.update(f"dxil-1-{minor}" for minor in range(newest + 1))
with subprocess.Popen([os.path.join(config.tools, "llvm-config"), "--assertion-mode"], stdout=subprocess.PIPE) as asked:
    config.available_features.update(["asserts"] * (asked.stdout.readline().strip() == b"ON"))
"""


def write_checkout(root, tests):
    """Return its `tools/clang/test`, to which the names of `tests` are relative."""
    files = {
        "lit.cfg": _CONFIG,
        "lit.site.cfg.in": _TEMPLATE,
        "HLSLFileCheck/lit.local.cfg": "config.suffixes = []\n",
        "Unit/lit.cfg": "lit_config.fatal('there is no site config')\n",
        "Unit/lit.site.cfg.in": "",
    }
    return write(root / "tools/clang/test", {**files, **tests})


def configure(root, build):
    """Do CMake's part, and return the folder of the site config. The caller puts the programs in `bin`."""
    values = {
        "LLVM_TOOLS_DIR": (build / "bin").as_posix(),
        "CLANG_BINARY_DIR": (build / "tools/clang").as_posix(),
        "CLANG_SOURCE_DIR": (root / "tools/clang").as_posix(),
        "TARGET_TRIPLE": "dxil-ms-dx",
        "ENABLE_CLANG_EXAMPLES": "0",
    }
    text = _TEMPLATE
    for name, value in values.items():
        text = text.replace(f"@{name}@", value)
    return write(build / "tools/clang/test", {"lit.site.cfg": text, "Unit/lit.site.cfg": "config.name = 'Unit'\n"})
