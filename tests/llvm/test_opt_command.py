import os
import signal
import subprocess

import pytest
from references import llvm_tool, program
from served_opt import PIPELINES, real_opt

from pytest_dxil import dxbc

PROGRAM = """
@unused = internal global i32 7

define internal i64 @twice(i64 %x) {
  %slot = alloca i64
  store i64 %x, ptr %slot
  %y = load i64, ptr %slot
  %z = mul i64 %y, 2
  ret i64 %z
}

define void @fill(ptr noalias %out, ptr %factor, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %f = load i64, ptr %factor
  %v = call i64 @twice(i64 %f)
  %at = getelementptr i64, ptr %out, i64 %i
  store i64 %v, ptr %at
  %next = add nuw i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""
TRIPLES = ["", "x86_64-linux-gnu", "aarch64-apple-macosx", "avr", "spir", "spir64", "dxil-pc-shadermodel6.6-compute"]


@pytest.mark.parametrize("triple", TRIPLES)
@pytest.mark.parametrize("passes", PIPELINES)
def test_llvms_passes_give_what_opt_gives(opt, passes, triple):
    ir = f'target triple = "{triple}"\n{PROGRAM}'
    assert opt.text(ir, passes) == real_opt("-S", f"-passes={passes}", stdin=ir).stdout.decode()


@pytest.mark.parametrize(
    "arguments",
    [
        "-S",
        "-S -O2",
        "-S -p sroa",
        "--S --passes sroa -verify-each -",
        "-S -passes=gvn -passes=sroa -o -",
        "-S -mtriple=dxil--shadermodel6.3-library",
        "-S -mtriple x86_64-linux-gnu",
        "-passes=sroa -disable-output",
        "-S -disable-output=false",
        "-passes=sroa",
    ],
)
@pytest.mark.parametrize("layout", ["", 'target datalayout = "e-i64:16"\n'])
def test_options_mean_what_they_do_to_opt(opt, arguments, layout):
    ours, real = opt(*arguments.split(), stdin=layout + PROGRAM), real_opt(*arguments.split(), stdin=layout + PROGRAM)
    assert (ours.exit_code, ours.stdout) == (0, real.stdout)


def test_debug_types_are_uniqued_as_in_opt(opt):
    ir = '!named = !{!0}\n!0 = !DICompositeType(tag: DW_TAG_structure_type, identifier: "id")'
    assert opt.text(ir, "") == real_opt("-S", stdin=ir).stdout.decode()


def test_bitcode_is_read(opt):
    bitcode = subprocess.check_output([llvm_tool("llvm-as")], input=PROGRAM.encode())
    arguments = ("-S", "-passes=sroa", "-mtriple=x86_64")
    assert opt(*arguments, stdin=bitcode).stdout == real_opt(*arguments, stdin=bitcode).stdout


def test_passes_named_as_flags_run_in_order(opt):
    flags = opt("-S", "-sroa", "--instcombine", "-globaldce", "-licm", stdin=PROGRAM).stdout
    assert (
        flags
        == real_opt(
            "-S", "-passes=function(sroa,instcombine),globaldce,function(loop-mssa(licm))", stdin=PROGRAM
        ).stdout
    )


def test_files_are_relative_to_the_commands_folder(opt, tmp_path):
    (tmp_path / "a 'é'.ll").write_text(PROGRAM)
    assert opt("-S", "a 'é'.ll", "-o", "out.ll").stdout == b""
    assert (tmp_path / "out.ll").read_text().startswith("; ModuleID = 'a 'é'.ll'\n")


def test_a_failure_keeps_the_old_output(opt, tmp_path):
    (tmp_path / "out.ll").write_text("old")
    opt.error("-S", "-o", "out.ll", stdin="nonsense")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_pipe_as_output_stays_a_pipe(opt, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    opt("-S", "-o", "pipe")
    assert os.read(reader, 10) == b"; ModuleID"
    os.close(reader)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t").replace("\n", " \n").rstrip(),
    ],
    ids=["crlf", "bom", "tabs-and-no-final-newline"],
)
def test_a_file_as_people_save_it(opt, save):
    ir = f'target triple = "dxil-pc-shadermodel6.6-library"\n{PROGRAM}'
    assert opt.text(save(ir), "dxil-prepare") == opt.text(ir, "dxil-prepare")


@pytest.mark.parametrize(
    "ir", ['target triple = "dxil" oops', 'target triple = "dxil"\n\ndefine i32 @f() {\n ret i8 0\n}']
)
def test_a_parse_error_is_llvms_own(opt, ir):
    assert opt.error("-S", stdin=ir).removeprefix("dxil-opt") in real_opt("-S", stdin=ir).stderr.decode()


BAD_INPUT = {
    "no-file": ("gone.ll", "", "gone.ll: error: Could not open input file: No such file"),
    "no-folder-for-output": ("-o no/out.ll", "", "no/out.ll: error: Could not write output file"),
    "two-files": ("a.ll b.ll", "", "give one input file"),
    "utf-16": ("", "; text".encode("utf-16"), "the file is UTF-16"),
    "bad-bitcode": ("", b"BC\xc0\xdeabcd", "<stdin>: error: "),
    "cut-container": ("", b"DXBC" + bytes(24) + b"\xff" * 4, "container is cut short"),
    "cut-part": ("", dxbc.join([(dxbc.PROGRAM, bytes(9))]), "container is cut short"),
    "empty-container": ("", dxbc.join([]), "has no DXIL part"),
    "broken": ("", "define void @f() {\n%a = add i32 %a, 1\nret void\n}", "input module is broken!\nOnly PHI"),
    "near-llvm": ("-passes=sroa,instcombin", "", "'instcombin'; the nearest names are instcombine"),
    "near-ours": ("-dxil-prepar", "", "the nearest names are dxil-prepare"),
    "near-nested": ("-passes=function(gnv)", "", "unknown function pass 'gnv'; the nearest names are"),
    "wrong-level": ("-passes=function(globaldce)", "", "unknown function pass 'globaldce'\n"),
    "python-nested": ("-passes=function(dxil-prepare)", "", "cannot stand inside function(...)"),
    "python-as-adaptor": ("-passes=dxil-prepare(gvn)", "", "cannot hold others"),
    "open": ("-passes=function(gvn", "", "it ends too early"),
    "closed": ("-passes=gvn)", "", "')' cannot stand after 'gvn'"),
    "empty-element": ("-passes=gvn,,sroa", "", "',' cannot stand after ','"),
    "deep": ("-passes=" + "module(" * 5000, "", "nested more than 32 deep"),
    "option": ("-mtripel=x", "", "unknown option -mtripel=x; the nearest names are mtriple"),
    "flag-beside-passes": ("-passes=gvn -disable-outptu", "", "nearest names are disable-output"),
    "no-value": ("-o", "", "-o needs a value"),
}


@pytest.mark.parametrize(("arguments", "stdin", "message"), BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input(opt, arguments, stdin, message):
    assert message in opt.error("-S", *arguments.split(), stdin=stdin)


def test_an_unknown_triple_is_warned_of(opt):
    assert b"no data layout is known for the triple 'dxlil'" in opt("-S", "-mtriple=dxlil").stderr


def test_a_fatal_error_fails_one_command(opt):
    crash = opt("-S", "-passes=trigger-crash-module", stdin=PROGRAM)
    fatal = opt("-S", "-passes=function(loop(licm))", stdin=PROGRAM)
    assert crash.exit_code < 0
    assert b"ended with signal" in crash.stderr
    assert fatal.exit_code == real_opt("-S", "-passes=function(loop(licm))", stdin=PROGRAM).returncode
    assert fatal.stderr.startswith(b"LLVM ERROR: LICM requires MemorySSA")
    assert opt("-S", stdin=PROGRAM).exit_code == 0


def test_merged_streams_have_the_printers_first(opt):
    outcome = opt("-S", "-passes=print<dxil-metadata>", merge_stderr=True)
    assert outcome.stderr == b""
    assert b"Validator Version : 0\n; ModuleID" in outcome.stdout


def test_it_describes_itself(opt):
    listing = opt("-print-passes").stdout
    assert listing.startswith(real_opt("-print-passes").stdout + b"Python passes:\n  dxil-prepare\n")
    assert opt("--version").stdout.startswith(b"dxil-opt on LLVM version 22.")
    assert opt("-h").stdout.startswith(b"usage: dxil-opt")


@pytest.mark.parametrize("arguments", ["-S -dxil-prepare", "-passes=sroa", "-S -passes=nope", "-trigger-crash-module"])
def test_the_executable_does_the_same(opt, tmp_path, arguments):
    served = opt(*arguments.split(), stdin=PROGRAM)
    command = [program("dxil-opt"), *arguments.split()]
    spawned = subprocess.run(command, input=PROGRAM.encode(), capture_output=True, cwd=tmp_path)
    assert (spawned.returncode, spawned.stdout, spawned.stderr) == (served.exit_code, served.stdout, served.stderr)
    assert spawned.returncode in (0, 1, -signal.SIGABRT)


def test_the_executable_keeps_bitcode_off_a_terminal():
    controller, terminal = os.openpty()
    done = subprocess.run([program("dxil-opt")], input=b"", stdout=terminal, stderr=subprocess.PIPE)
    os.close(controller)
    os.close(terminal)
    assert (done.returncode, b"add -S" in done.stderr) == (1, True)
