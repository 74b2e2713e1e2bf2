import re
import subprocess
from collections import Counter

import pytest
from references import llvm_tool
from update_support import real_filecheck_passes, rewritten

from pytest_dxil.errors import InputError
from pytest_dxil.features.update.handwritten import candidates
from pytest_dxil.features.update.pattern import parse, spans
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.options import Options

EDITS = {
    "a-constant": ("; CHECK: ret i32 1\n", "  ret i32 2\n", "; CHECK: ret i32 2\n"),
    "only-the-checked-stretch": ("CHECK: add i32 %a\n", "%r = add nsw i32 %a, 7\n", "CHECK: add nsw i32 %a\n"),
    "regexes-and-variables-stay": (
        "CHECK: [[R:%[0-9]+]] = add i32 {{%[a-z]+}}, 1\nCHECK: ret i32 [[R]]\n",
        "%5 = add i64 %x, 2\nret i64 %5\n",
        "CHECK: [[R:%[0-9]+]] = add i64 {{%[a-z]+}}, 2\nCHECK: ret i64 [[R]]\n",
    ),
    "a-variable-picks-the-line": (
        "CHECK: def [[R:r[0-9]]]\nCHECK: use [[R]], 4\n",
        "def r2\nuse r1, 8\nuse r2, 16\n",
        "CHECK: def [[R:r[0-9]]]\nCHECK: use [[R]], 16\n",
    ),
    "a-regex-inside-a-word": ("CHECK: mov xmm{{[0-9]}}, 4\n", "mov xmm3, 8\n", "CHECK: mov xmm{{[0-9]}}, 8\n"),
    "a-word-edge-stays": ("CHECK: op {{[[:<:]]}}size 1\n", "op size 2\n", "CHECK: op {{[[:<:]]}}size 2\n"),
    "a-backslash-in-brackets-is-text": ("CHECK: a {{[\\w]+}} 1\n", "a \\w 2\n", "CHECK: a {{[\\w]+}} 2\n"),
    "offsets-count-characters": (
        "CHECK: \xe9 {{.*}} \xfc [[X:[a-z]+]] 1\nCHECK: use [[X]] 1\n",
        "\xe9 \xf1 \xfc abc 2\nuse q 7\nuse abc 2\n",
        "CHECK: \xe9 {{.*}} \xfc [[X:[a-z]+]] 2\nCHECK: use [[X]] 2\n",
    ),
    "a-numeric-variable": ("CHECK: size [[#N:]] of 3\n", "size 12 of 4\n", "CHECK: size [[#N:]] of 4\n"),
    "spacing-stays": ("#  CHECK:\tmov   a,  1  \n", "mov a, 2\n", "#  CHECK:\tmov   a,  2  \n"),
    "after-code": ("x = 1 // CHECK: x is 1\n", "x is 2\n", "x = 1 // CHECK: x is 2\n"),
    "a-lost-end-is-anchored": ("CHECK: load i32, align 4\n", "load i32\n", "CHECK: load i32{{$}}\n"),
    "a-lost-start-is-anchored": ("CHECK: tail call @f()\n", "  call @f()\n", "CHECK: {{^ *}}call @f()\n"),
    "next-between-two-matches": (
        "CHECK: a\nCHECK-NEXT: nop\nCHECK-NEXT: c\n",
        "a\nret\nc\n",
        "CHECK: a\nCHECK-NEXT: ret\nCHECK-NEXT: c\n",
    ),
    "new-lines-join-a-chain": (
        "; CHECK: one\n; CHECK-NEXT: three\n",
        "one\n  two {{x}}\n\nthree\n",
        "; CHECK: one\n; CHECK-NEXT:   two {{\\{\\{}}x}}\n; CHECK-EMPTY:\n; CHECK-NEXT: three\n",
    ),
    "same": ("CHECK: f(\nCHECK-SAME: i32 %a\n", "f(i64 %a)\n", "CHECK: f(\nCHECK-SAME: i64 %a\n"),
    "dag-takes-the-free-line": (
        "CHECK-DAG: slot 1\nCHECK-DAG: slot 2\n",
        "slot 2\nslot 3\n",
        "CHECK-DAG: slot 3\nCHECK-DAG: slot 2\n",
    ),
    "count": ("CHECK-COUNT-2: push r1\n", "push r2\npush r2\n", "CHECK-COUNT-2: push r2\n"),
    "like-lines-in-order": ("CHECK: v = 1\nCHECK: v = 2\n", "v = 7\nv = 8\n", "CHECK: v = 7\nCHECK: v = 8\n"),
    "a-label-keeps-its-function": (
        "CHECK-LABEL: define i32 @f(\n",
        "define i32 @g(\ndefine noundef i32 @f(\n",
        "CHECK-LABEL: define noundef i32 @f(\n",
    ),
    "within-its-function": (
        "CHECK-LABEL: f:\nCHECK: ret 1\nCHECK-LABEL: g:\n",
        "f:\nret 2\ng:\nret 3\n",
        "CHECK-LABEL: f:\nCHECK: ret 2\nCHECK-LABEL: g:\n",
    ),
    "literal": ("CHECK{LITERAL}: [[1, 2]]\n", "[[1, 3]]\n", "CHECK{LITERAL}: [[1, 3]]\n"),
    "a-path-is-no-expectation": (
        "CHECK: we read the first ten lines of a from the disk, and kept all but the last\n",
        "we read the first ten lines of /home/someone/suite/a from the disk, and kept all but the last\n",
        "CHECK: we read the first ten lines of {{.*}}/a from the disk, and kept all but the last\n",
    ),
    "a-new-flag": ("CHECK: = add i32 %a, %b\n", "%r = add nuw i32 %a, %b\n", "CHECK: = add nuw i32 %a, %b\n"),
    "a-lost-flag": ("CHECK: = add nsw i32 %a\n", "%r = add i32 %a, 1\n", "CHECK: = add i32 %a\n"),
    "another-opcode": ("CHECK: = fadd float %a, %b\n", "%r = fsub float %a, %b\n", "CHECK: = fsub float %a, %b\n"),
    "swapped-operands": ("CHECK: = udiv i8 %y, %x\n", "%q = udiv i8 %x, %y\n", "CHECK: = udiv i8 %x, %y\n"),
    "one-more-operand": ("CHECK: rol $2, %ax\n", "rol $2, %bx, %cx # hi\n", "CHECK: rol $2, %bx, %cx\n"),
    "a-bracket-still-closes": (
        "CHECK: t<a, b>\n",
        "t<a, b, c = 1, d = 2, e = 3> x\n",
        "CHECK: t<a, b, c = 1, d = 2, e = 3>\n",
    ),
    "a-shorter-number": ("CHECK: ret i32 10\n", "ret i32 1\n", "CHECK: ret i32 1{{$}}\n"),
    "the-most-alike-word": ("CHECK: fetchOld.f32\n", "%T.Ret.f32\n@fetchNew.f32\n", "CHECK: fetchNew.f32\n"),
    "a-not-gets-a-twin": (
        "CHECK: call @barrierOld(\nCHECK-NOT: @barrierOld\n",
        "  call @barrierNew(\n",
        "CHECK: call @barrierNew(\nCHECK-NOT: @barrierOld\nCHECK-NOT: @barrierNew\n",
    ),
    "a-value-that-lost-its-name": (
        "CHECK: %sum = add i8 %a, 1\nCHECK: ret i8 %sum\n",
        "%3 = add i8 %a, 1\nret i8 %3\n",
        "CHECK: [[SUM:%[0-9]+]] = add i8 %a, 1\nCHECK: ret i8 [[SUM]]\n",
    ),
    "a-new-instruction-between-variables": (
        "CHECK: [[A:%.*]] = load i8\nCHECK-NEXT: ret i8 [[A]]\n",
        "%1 = load i8\n%2 = freeze i8 %1\nret i8 %2\n",
        "CHECK: [[A:%.*]] = load i8\nCHECK-NEXT: [[TMP:%[0-9]+]] = freeze i8 [[A]]\nCHECK-NEXT: ret i8 [[TMP]]\n",
    ),
    "a-new-line-is-checked-by-its-own-text": (
        "CHECK:      (list\nCHECK-NEXT:  (one)\nCHECK-NEXT: )\nCHECK-NEXT: end\n",
        "(list\n (one)\n (two)\n)\nend\n",
        "CHECK:      (list\nCHECK-NEXT:  (one)\nCHECK-NEXT:  (two)\nCHECK-NEXT: )\nCHECK-NEXT: end\n",
    ),
    "a-new-line-passes-over-addresses-as-its-neighbours-do": (
        "CHECK: Decl {{0x[0-9a-f]+}} f\nCHECK-NEXT: Stmt\n",
        "Decl 0x55d0c0de10 f\n|-Attr 0x55d0c0de48 pure\n`-Stmt\n",
        "CHECK: Decl {{0x[0-9a-f]+}} f\nCHECK-NEXT: Attr {{0x[0-9a-f]+}} pure\nCHECK-NEXT: Stmt\n",
    ),
    "not-the-word-of-a-comment": ("CHECK: texLoad\n", "@op.texLode() ; TexLoad\n", "CHECK: texLode\n"),
    "a-line-is-gone": ("CHECK: a\nCHECK-NEXT: x 1\nCHECK-NEXT: x 2\n", "a\nx 2\nend\n", "CHECK: a\nCHECK-NEXT: x 2\n"),
    "the-head-of-a-chain-is-gone": ("CHECK: gone\nCHECK-NEXT: stays\n", "stays\n", "CHECK: stays\n"),
    "an-earlier-one-matched-too-far-down": (
        "CHECK: push 1\nCHECK: work\nCHECK: push 1\n",
        "push 2\nwork\npush 1\n",
        "CHECK: push 2\nCHECK: work\nCHECK: push 1\n",
    ),
    "a-whole-message-stays-whole": (
        "CHECK: a.s:3: error: bad size for operand\n",
        "a.s:3: error: operand must be: even\n",
        "CHECK: a.s:3: error: operand must be: even\n",
    ),
    "crlf-bom-and-no-last-newline": (
        "\ufeff; CHECK: a 1\r\n; CHECK-NEXT: c",
        "a 2\nb\nc\n",
        "\ufeff; CHECK: a 2\r\n; CHECK-NEXT: b\r\n; CHECK-NEXT: c",
    ),
}


@pytest.mark.parametrize(("checks", "output", "expected"), EDITS.values(), ids=EDITS)
def test_smallest_edit(tmp_path, checks, output, expected):
    assert not real_filecheck_passes(tmp_path, checks, output)
    assert rewritten(checks, output) == expected
    assert real_filecheck_passes(tmp_path, expected, output)


@pytest.mark.parametrize(
    "regex", [r"\d+", r"\S*", r"[\w.]+", r"[^\s,]+", r"(?:a\.)?\d+?\b", r"\D+\w\w", r"[^\]]+", r"[/\\]2"]
)
def test_a_regex_of_the_filecheck_package_matches_as_in_python(regex):
    for line in ("id 12, x", "id a.12, x", "id ? 12, x", "id , x"):
        found = re.search(f"id ({regex}), x", line)
        ours = spans(parse(f"id {{{{{regex}}}}}, x"), line, {})
        assert (ours and ours[1]) == (found and found.span(1)), line


LISTING = """\
define float @main(float %x, ptr %p) {
  %1 = call float @dx.op.loadInput.f32(i32 4, i32 0)
  %2 = call float @dx.op.loadInput.f32(i32 4, i32 1)
  %3 = fmul fast float %1, %2
  %4 = fsub fast float %3, 2.000000e+00
  %5 = call float @dx.op.dot3.f32(i32 55, float %4, float %1)
  store float %5, ptr %p, align 4
  call void @dx.op.emitStream(i32 97, i8 0)
  ret float %5
}
declare void @dx.op.emitStream(i32, i8)
"""


def real_outputs():
    source = "define i32 @f(i32 %a, i32 %b, ptr %p) {\n%c = mul i32 %a, 8\n%d = sub nsw i32 %c, %b\n"
    source += "%e = icmp sgt i32 %d, 4\n%g = select i1 %e, i32 %d, i32 %b\nstore i32 %g, ptr %p\nret i32 %d\n}\n"
    for tool, *options in (("opt", "-S", "-passes=instcombine"), ("llc", "-mtriple=x86_64")):
        yield subprocess.run([llvm_tool(tool), *options], input=source, capture_output=True, text=True).stdout
    yield LISTING


def mutants_of(line):
    """Yield the line with a word changed, lost or added, with two words swapped, and with one more operand."""
    words = line.split()
    for at, word in enumerate(words[1:], 1):
        yield [*words[:at], re.sub(r"\w+", "zz", word, count=1), *words[at + 1 :]]
        yield [*words[:at], *words[at + 1 :]]
        yield [*words[:at], "extra", *words[at:]]
    if len(words) > 2 and words[-2].endswith(","):
        yield [*words[:-2], words[-1] + ",", words[-2][:-1]]
        yield [*words[:-1], "%other,", "%more"]


@pytest.mark.parametrize("kind", ["CHECK", "CHECK-NEXT"])
def test_an_edit_fails_on_the_old_output_and_still_covers_its_line(kind):
    proposals = 0
    for output in real_outputs():
        lines = [" ".join(line.split()) for line in output.split("\n") if re.match(r"\s+[%a-z]", line)]
        for at in range(1, len(lines) - 1):
            checks = f"CHECK: {lines[at - 1]}\n{kind}: {lines[at]}\n{kind}: {lines[at + 1]}\n"
            for words in mutants_of(lines[at]):
                mutant = "\n".join([*lines[:at], " ".join(words), *lines[at + 1 :], ""])
                try:
                    edited = rewritten(checks, mutant)
                except InputError:
                    continue
                if edited == checks or edited.count("\n") < 3:
                    continue
                proposals += 1
                assert not passes(edited, "\n".join(lines)), (checks, edited)
                for damaged in ([*words[:-1], "damage"], ["damage", *words[1:]]):
                    assert not passes(edited, mutant.replace(" ".join(words), " ".join(damaged))), (checks, edited)
    assert proposals > 200


def passes(checks, output):
    return not driver.recheck(Options(), checks.encode(), output.encode()).exit_code


@pytest.mark.parametrize("place", [3, 4, 5, 6, 7, 8])
def test_the_check_of_a_lost_instruction_goes_to_no_other(place):
    lines = LISTING.splitlines()
    rest, kept = "\n".join(lines[:place] + lines[place + 1 :]), "CHECK: define\n"
    for pattern in (lines[place].strip(), lines[place].rpartition("= ")[2].strip()):
        assert rewritten(f"{kept}CHECK: {pattern}\n", rest) == kept


def test_time_grows_in_step_with_the_test(monkeypatch):
    """Neither FileCheck nor the search for an edit runs more often for each directive of a larger test."""
    calls = Counter()
    for module, name in ((driver, "recheck"), (candidates, "refit"), (candidates, "spans")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real, name=name, **k: calls.update([name]) or real(*a, **k))
    counts = []
    for size in (60, 600):
        calls.clear()
        checks = "".join(f"CHECK: store i32 {n}, ptr @g, align 4\nCHECK: call void @f()\n" for n in range(size))
        new = checks.replace("align 4", "align 8")
        assert rewritten(checks, new.replace("CHECK:", " ")) == new
        counts.append(dict(calls))
    assert counts[1]["recheck"] == counts[0]["recheck"]
    assert all(counts[1][name] < 15 * counts[0][name] for name in calls), counts


REFUSALS = {
    "nothing-like-it": ("CHECK: fadd fast float\n", "ret void\n", 1, "enough like it"),
    "a-definition-would-change": ("CHECK: id [[N:[0-9]+]]\n", "id none\n", 1, "enough like it"),
    "a-number-would-stand-for-a-variable": (
        "CHECK: a\nCHECK: b\nCHECK: [[V:%[0-9]+]] = load\nCHECK: ret [[V]]\n",
        "a\nb\nret %7\n",
        4,
        "a value that no check defines",
    ),
    "a-return-is-no-declaration": ("CHECK: ret void @f\n", "declare void @f\n", 1, "enough like it"),
    "a-function-of-the-input": ("CHECK-LABEL: @test1(\n@test2\n", "define i32 @test2(\n", 1, "enough like it"),
    "another-function": ("CHECK-LABEL: define i32 @f(\n", "define i32 @g(\n", 1, "enough like it"),
    "another-quoted-function": ("CHECK-LABEL: costs of function 'f'\n", "costs of function 'g'\n", 1, "enough like"),
    "a-wildcard-would-take-over": ("CHECK: call {{.*}} nounwind\n", "call\t@f()\n", 1, "enough like it"),
    "check-not": ("CHECK: a 1\nCHECK-NOT: bad\n", "a 2\nbad\n", 2, "CHECK-NOT forbids"),
    "an-edit-would-disarm-a-not": ("CHECK-NOT: undef\nCHECK: ret i32 0\n", "ret i32 undef\n", 1, "forbids 'undef'"),
    "a-new-line-would-disarm-a-not": ("CHECK: a\nCHECK-NOT: mul\nCHECK-NEXT: c\n", "a\nmul\nc\n", 2, "forbids 'mul'"),
    "a-bad-regex": ("CHECK: a {{(}}\n", "a b\n", 1, "FileCheck reports"),
    "lines-are-those-of-the-file": ("CHECK: a\nCHECK-NEXT: c\nCHECK-COUNT-2: z\n", "a\nb\nc\n", 3, "enough like it"),
    "no-output": ("CHECK: a\n", "", None, "is empty"),
}


@pytest.mark.parametrize(("checks", "output", "line", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_no_safe_edit(checks, output, line, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        rewritten(checks, output)
    assert refusal.value.line == line


def test_implicit_check_not_is_not_disarmed():
    with pytest.raises(InputError, match="--implicit-check-not forbids 'warning'"):
        rewritten("CHECK: step one done\n", ("step one warning done\n", "--implicit-check-not=warning"))


def test_full_lines_are_matched_to_both_ends():
    assert rewritten("CHECK: b 1\n", ("a b 2 c\n", "--match-full-lines")) == "CHECK: a b 2 c\n"


def test_run_lines_that_now_differ_are_not_served_in_turn():
    with pytest.raises(InputError, match="RUN lines at 1 and 2 share checks"):
        rewritten("CHECK: size 1\n", "size 1\n", "size 2\n")


def test_each_prefix_follows_its_own_run_line():
    runs = ("size 3\n", "--check-prefix=A"), ("size 4\n", "--check-prefix", "B")
    assert rewritten("A: size 1\nB: size 2\n", *runs) == "A: size 3\nB: size 4\n"


def test_a_pattern_that_backtracks_without_end_is_refused():
    with pytest.raises(InputError):
        rewritten("CHECK: x [[A:(a+)+b]] y\n", "x " + "a" * 200 + " y\n")
