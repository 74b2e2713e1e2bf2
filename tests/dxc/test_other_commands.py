"""dxl, dxopt, dxv, dxa and dxr. The expected bytes are those of DXC v1.8.2405's executables on Linux."""

import pytest

MODULE = b"define i32 @f() {\n  %unused = add i32 1, 2\n\n  ret i32 0\n}\n"


@pytest.fixture
def compiled(shell):
    shell.ok("dxc -T ps_6_0 a.hlsl -Zi -Qembed_debug -Fo a.o -Fc a.ll")


@pytest.fixture
def libraries(shell):
    shell.write("user.hlsl", 'float f(); [shader("pixel")] float main() : SV_Target { return f(); }')
    shell.write("f.hlsl", "export float f() { return 3; }")
    shell.ok("dxc -T lib_6_3 user.hlsl -Fo user.o")
    shell.ok("dxc -T lib_6_3 f.hlsl -Fo f.o")


def test_dxl(shell, libraries):
    assert b"float 3.000000e+00)" in shell.ok("dxl -T ps_6_0 'user.o;f.o'")
    outcome = shell("dxl -T ps_6_0 user.o")
    assert outcome.exit_code == 1
    assert outcome.stdout.startswith(b"Link failed:\nerror: Cannot find definition of function")


@pytest.mark.parametrize("arguments", ["m.ll -dce -S", "-dce -S", "- -dce -S", "-pf passes m.ll"])
def test_dxopt_runs_passes(shell, arguments):
    shell.write("m.ll", MODULE)
    shell.write("passes", "# comment\r\n-dce\r\n\r\n-S\r\n")
    assert shell.ok(f"dxopt {arguments}", MODULE) == b" \ndefine i32 @f() {\n  ret i32 0\n}\n"


def test_dxopt_writes_bitcode(shell):
    assert shell.ok("dxopt -o=m.bc -dce", MODULE) == b"(null)"
    assert shell.read("m.bc").startswith(b"BC\xc0\xde")


@pytest.mark.parametrize(("arguments", "code"), [("-no-such-pass", "80070057"), ("missing.ll", "80070002")])
def test_dxopt_failure(shell, arguments, code):
    outcome = shell(f"dxopt {arguments}", MODULE)
    assert (outcome.exit_code, outcome.stdout.decode()) == (1, f"Operation failed - error code 0x{code}.\n\n\n")


def test_dxopt_lists_the_first_letter_of_each_pass(shell):
    lines = shell.ok("dxopt -passes").splitlines()
    assert (len(lines), lines[:4]) == (156, [b"d", b"d", b"s", b"d"])


def test_dxv(shell, compiled):
    assert shell.ok("dxv a.ll") == b"Validation succeeded."
    assert shell.ok("dxv a.o -o b.o") == b'Unchanged DxilContainer written to "b.o"\nValidation succeeded.'
    shell.write("bad.ll", shell.read("a.ll").replace(b"i8 3, float", b"i8 9, float"))
    outcome = shell("dxv bad.ll")
    assert (outcome.exit_code, outcome.stderr) == (1, b"")
    assert b"error: expect Col between 0~4, got 9." in outcome.stdout


def test_dxa_assembles_and_exits_0_even_if_it_cannot(shell, compiled):
    assert shell.ok("dxa a.ll") == b'Assembly succeeded.\nOutput written to "a.ll.dxbc"\n'
    assert shell.read("a.ll.dxbc").startswith(b"DXBC")
    assert shell.ok("dxa a.hlsl").endswith(b"Assembly failed.\n")


def test_dxa_lists_and_extracts(shell, compiled):
    assert shell.ok("dxa --listparts a.o").startswith(b"Part count: 9\n#0 - SFI0 (8 bytes)\n")
    assert shell.ok("dxa a.o -listfiles") == b"./a.hlsl\r\n"
    assert shell.ok("dxa a.o -extractfile=*") == shell.read("a.hlsl")
    assert shell.ok("dxa a.o -extractpart module").endswith(b" bytes written to a.o.ll\n")
    assert shell.read("a.o.ll").startswith(b"BC\xc0\xde")
    assert shell("dxa a.o -extractpart=RDAT").exit_code == 1


def test_dxa_dumps(shell, compiled, libraries):
    assert shell.ok("dxa a.o -dumprs") == b"cannot find root signature part"
    assert shell.ok("dxa a.o -dumprdat") == b"cannot find RDAT part"
    assert shell.ok("dxa a.hlsl -dumprdat") == b"Invalid input file, use binary DxilContainer or raw RDAT part."
    rdat = shell.ok("dxa f.o -dumprdat")
    assert shell.ok("dxa f.o -dumpreflection").startswith(rdat + b"ID3D12LibraryReflection:\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dxa a -o", "dxa: for the -o option: requires a value!\n"),
        ("dxv a -o x -o y", "dxv: for the -o option: may only occur zero or one times!\n"),
        ("dxv a -x", "dxv: Unknown command line argument '-x'.  Try: 'dxv -help'\n"),
        ("dxv a b", "dxv: Too many positional arguments specified!\n"),
        ("dxr a.hlsl -Zi", "dxc failed : Unknown argument: '-Zi'\n"),
        ("dxr a.hlsl -HV 3", "dxc failed : Unknown HLSL version: 3."),
    ],
)
def test_rejected_options(shell, line, message):
    outcome = shell(line)
    assert outcome.exit_code == 1
    assert outcome.stderr.decode().startswith(message)


def test_dxr(shell):
    shell.write("b.hlsl", "static float unused; float main() : SV_Target { return 1; }")
    assert b"unused" in shell.ok("dxr b.hlsl -unchanged")
    assert shell.ok("dxr b.hlsl -E main -remove-unused-globals -Fo out") == b"Rewrite output: out"
    assert shell.read("out") == b"float main() : SV_Target {\n  return 1;\n}\n\n\n"


def test_dxr_exits_0_on_errors(shell):
    shell.write("b.hlsl", "float f() { return nothing; }")
    outcome = shell("dxr b.hlsl")
    assert outcome.exit_code == 0
    assert b"error: use of undeclared identifier 'nothing'" in outcome.stderr
