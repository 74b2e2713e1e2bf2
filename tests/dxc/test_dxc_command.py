"""The expected bytes and exit codes are those of DXC v1.8.2405's executables on Linux."""

import codecs
import json
import re
import shutil

import pytest
from served_dxc import PIXEL_SHADER, demo_library

from pytest_dxil.errors import InputError

SIGNED = '[RootSignature("CBV(b0)")] float4 main() : SV_Target { return tint; }\n'
BROKEN = "float4 main() : SV_Target { return nothing; }\n"
STORES_ONE = b"@dx.op.storeOutput.f32(i32 5, i32 0, i32 0, i8 0, float 1.000000e+00)"

REJECTED = {
    "": "Required input file argument is missing. use -help to get more information.",
    "a.hlsl": "Target profile argument is missing",
    "a.hlsl -T": "Argument to '-T' is missing.",
    "a.hlsl -T ps_6_0 -bogus": "Unknown argument: '-bogus'",
    "a.hlsl -T pixel": "unable to parse shader model.",
    "missing.hlsl -T ps_6_0 -Zi -Zs": "Cannot specify both /Zi and /Zs",
    "a.hlsl -T ps_6_0 -Zss": "/Zss requires debug info (/Zi or /Zs)",
    "a.hlsl -T ps_6_0 -Zi -Zss -Zsb": "Cannot specify both /Zss and /Zsb",
    "a.hlsl -T ps_6_0 -Vn x": "Cannot specify a header variable name when not writing a header.",
    "a.hlsl -T ps_6_0 -spirv -Fd x": "-Fd is not supported with -spirv",
    "a.hlsl -dumpbin -Od": "Cannot specify compilation options when reading a binary file.",
    "a.hlsl -dumpbin -H": "Cannot perform actions related to sources from a binary file.",
}
SAVED = {
    "crlf": PIXEL_SHADER.replace("\n", "\r\n").encode(),
    "bom": codecs.BOM_UTF8 + PIXEL_SHADER.encode(),
    "tabs-and-no-final-newline": PIXEL_SHADER.replace(" ", "\t").rstrip().encode(),
}


@pytest.fixture
def signed(shell):
    shell.write("signed.hlsl", "float4 tint;\n" + SIGNED)
    shell.ok("dxc -T ps_6_0 signed.hlsl -Fo signed.o")


def test_disassembly_goes_to_stdout_and_warnings_to_stderr(shell):
    outcome = shell("dxc -T ps_6_0 a.hlsl")
    assert outcome.exit_code == 0
    assert STORES_ONE in outcome.stdout
    assert outcome.stdout.endswith(b"}\n\n")
    assert outcome.stderr.startswith(b"warning: DXIL signing library")
    assert shell("dxc -T ps_6_0 a.hlsl", merge_stderr=True).stdout == outcome.stderr + outcome.stdout
    assert shell("dxc -T ps_6_0 a.hlsl -no-warnings").stderr == b""


def test_failed_compile(shell):
    shell.write("b.hlsl", BROKEN)
    outcome = shell("dxc -T ps_6_0 b.hlsl -Fo b.o")
    assert (outcome.exit_code, outcome.stdout) == (5, b"")
    assert outcome.stderr.startswith(b"b.hlsl:1:36: error: use of undeclared identifier 'nothing'\n")
    assert not (shell.folder / "b.o").exists()
    assert shell("dxc -T ps_6_0 b.hlsl -Fe errors").stderr == b""
    assert shell.read("errors") + b"\n" == outcome.stderr


@pytest.mark.parametrize(("arguments", "message"), REJECTED.items())
def test_rejected_options(shell, arguments, message):
    outcome = shell(f"dxc {arguments}")
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.decode()) == (1, b"", f"dxc failed : {message}\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.hlsl", b"No such file or directory missing.hlsl\n"),
        ("a.hlsl -Vd -Fo no/a.o", b"No such file or directory no/a.o\n"),
        ("a.hlsl -Vd -getprivate p", b"Unable to find required part in blob\n"),
        ("a.hlsl -Vd -extractrootsignature -Fo r", b"dxc failed : DXIL container does not contain the given part.\n"),
    ],
)
def test_failure_around_the_compile(shell, arguments, message):
    outcome = shell(f"dxc -T ps_6_0 {arguments}")
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (1, b"\n", message)


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_source_as_people_save_it(shell, content):
    shell.write("it's é/a b.hlsl", content)
    assert STORES_ONE in shell.ok('dxc -T ps_6_0 "it\'s é/a b.hlsl"')


def test_old_profile_is_raised(shell):
    outcome = shell("dxc -T ps_5_0 a.hlsl -Zi")
    assert outcome.stderr.startswith(b"warning: Promoting older shader model profile to 6.0 version.\n")
    assert b'!{!"ps", i32 6, i32 0}' in outcome.stdout
    assert b"-flegacy-resource-reservation" in outcome.stdout


@pytest.mark.parametrize(("comment", "exit_code"), [("// expected-error {{undeclared}}", 0), ("", 5)])
def test_verify(shell, comment, exit_code):
    shell.write("b.hlsl", BROKEN.rstrip() + comment)
    assert shell("dxc -T ps_6_0 -verify b.hlsl").exit_code == exit_code


def test_listing_and_header(shell):
    assert shell.ok("dxc -T ps_6_0 a.hlsl -Fo a.o -Fc a.ll -Fh a.h -Vn code") == b""
    assert shell.read("a.ll") + b"\n" == shell.ok("dxc -dumpbin a.o")
    listing, array = shell.read("a.h").split(b"\r\n#endif\r\n\r\nconst unsigned char code[] = {\r\n  ")
    assert listing == b"#if 0\r\n" + shell.read("a.ll").replace(b"\n", b"\r\n")
    assert bytes(int(byte, 16) for byte in re.findall(rb"0x(..)", array)) == shell.read("a.o")


@pytest.mark.parametrize(
    ("arguments", "output"),
    [("-P b.hlsl", "b.i"), ("-P -Fi o b.hlsl", "o"), ("-P o b.hlsl", "o"), ("b.hlsl -P o", "o")],
)
def test_preprocess(shell, arguments, output):
    shell.write("b.hlsl", "int x = N;\n")
    assert shell.ok(f"dxc -DN=7 {arguments}") == b""
    assert shell.read(output) == b'#line 1 "b.hlsl"\nint x = 7;\n'


def test_includes_and_dependencies(shell):
    shell.write("inc/h.hlsli", PIXEL_SHADER)
    shell.write("b.hlsl", '#include "h.hlsli"\n')
    assert shell.ok("dxc -T ps_6_0 -Iinc b.hlsl -M") == b"b.hlsl: b.hlsl \\\n inc/h.hlsli\n\n"
    shell.ok("dxc -T ps_6_0 -Iinc b.hlsl -MD")
    assert shell.read("b.d") == b"b.hlsl: b.hlsl \\\n inc/h.hlsli\n"
    assert b"; Opening file [./inc/h.hlsli], stack top [0]\n" in shell.ok("dxc -T ps_6_0 -Iinc b.hlsl -H -Fo b.o")


def test_recompile_reads_the_sources_from_the_pdb(shell):
    shell.write("b.hlsl", '#include "a.hlsl"\n')
    shell.write("pdbs/keep", "")
    shell.ok("dxc -T ps_6_0 b.hlsl -Zi -Fd pdbs/")
    (pdb,) = (shell.folder / "pdbs").glob("*.pdb")
    shell.write("a.hlsl", BROKEN)
    assert STORES_ONE in shell.ok(f"dxc -recompile pdbs/{pdb.name}")


def test_private_data(shell):
    shell.write("secret", "1234")
    shell.ok("dxc -T ps_6_0 a.hlsl -Fo a.o")
    shell.ok("dxc -dumpbin a.o -setprivate secret -Fo b.o")
    shell.ok("dxc -dumpbin b.o -getprivate copy")
    shell.ok("dxc -dumpbin b.o -Qstrip_priv -Fo c.o")
    assert (shell.read("copy"), shell.read("c.o")) == (b"1234", shell.read("a.o"))


def test_root_signature_is_extracted_and_verified(shell, signed):
    shell.write("empty.hlsl", '#define RS "RootFlags(0)"\n')
    shell.ok("dxc -T rootsig_1_1 -E RS empty.hlsl -Fo empty.o")
    shell.ok("dxc -dumpbin signed.o -extractrootsignature -Fo own.o")
    assert shell.ok("dxc -dumpbin signed.o -verifyrootsignature own.o") == b"root signature verification succeeded."
    assert shell("dxc -dumpbin signed.o -verifyrootsignature empty.o").exit_code == 1
    assert shell("dxc -dumpbin signed.o -setrootsignature empty.o -Fo b.o").exit_code == 1


def test_passes_print_to_stderr_before_the_diagnostics(shell):
    stderr = shell("dxc -T ps_6_0 a.hlsl -print-after dxilgen").stderr
    assert 0 <= stderr.find(b"*** IR Dump After") < stderr.find(b"warning: DXIL signing")


def test_timings_do_not_reach_the_next_compile(shell):
    shell.ok("dxc -T ps_6_0 a.hlsl -ftime-report")
    shell.ok("dxc -T ps_6_0 a.hlsl")
    assert b"DXIL Generator" not in shell.ok("dxc -T ps_6_0 a.hlsl -fcgl -ftime-report -Fo a.bc")
    assert b"DXIL Generator" in shell.ok("dxc -T ps_6_0 a.hlsl -ftime-report -Fo a.o")
    shell.ok("dxc -T ps_6_0 a.hlsl -ftime-trace=trace.json")
    assert json.loads(shell.read("trace.json"))["traceEvents"]


def test_spirv_text_comes_from_the_librarys_own_spirv_tools(shell, shell_with, stripped_library):
    styles = ["", "-Cc", "-No", "-fspv-target-env=vulkan1.1spirv1.4", "-fspv-target-env=vulkan1.3"]
    lines = [f"dxc -T ps_6_0 a.hlsl -spirv {style}" for style in styles]
    with_spirv_dis, shell.env = shell.env, {"PATH": str(shell.folder)}
    texts = list(map(shell.ok, lines))
    assert b'               OpEntryPoint Fragment %main "main"' in texts[0]
    assert b"MaximallyReconvergesKHR" in shell.ok(f"{lines[0]} -fspv-enable-maximal-reconvergence")
    assert b"unable to disassemble" in shell("dxc -dumpbin -spirv a.hlsl").stderr
    shell.env = with_spirv_dis
    assert list(map(shell_with(stripped_library).ok, lines)) == texts


def test_symbols_of_a_rebuilt_library_are_not_used_on_the_loaded_one(shell_with, tmp_path):
    library = shutil.copy(demo_library(), tmp_path / "copy.so")
    shell = shell_with(library)
    shell.env = {"PATH": str(shell.folder)}
    shell.ok("dxc -T ps_6_0 a.hlsl")
    library.unlink()
    library.symlink_to(demo_library())
    with pytest.raises(InputError, match="needs spirv-dis on PATH"):
        shell("dxc -T ps_6_0 a.hlsl -spirv")


def test_only_spirv_text_of_a_stripped_library_needs_spirv_dis(shell_with, stripped_library):
    shell = shell_with(stripped_library)
    shell.env = {"PATH": str(shell.folder)}
    shell.ok("dxc -T ps_6_0 a.hlsl -spirv -Fo a.spv")
    assert shell("dxc -T ps_6_0 a.hlsl -spirv -E other").exit_code == 5
    with pytest.raises(InputError, match="needs spirv-dis on PATH"):
        shell("dxc -T ps_6_0 a.hlsl -spirv")


def test_help_and_version_come_from_the_library(shell):
    assert shell.ok("dxc --version").startswith(b"libdxcompiler.so: 1.8(dev;")
    shown, hidden = shell.ok("dxc /?"), shell.ok("dxc --help-hidden")
    assert re.search(rb"\nUtility Options:\n(  .*\n)*  -getprivate <file> +\w", shown)
    assert (b"  -fcgl " in shown, b"  -fcgl " in hidden) == (False, True)


@pytest.mark.parametrize("line", ["dxc -external other.so -external-fn f a.hlsl", "dxc -T ps_6_0 /dev/stdin"])
def test_what_only_an_executable_can_do_is_an_error(shell, line):
    with pytest.raises(InputError, match="there is no dxc executable"):
        shell(line)
