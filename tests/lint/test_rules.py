"""One file for each case. A line that ends in `<rule>` must get that finding, and no other line may get one."""

import re

import pytest
from ci_suites import CONFIG
from references import SCRIPTS

from pytest_dxil.features.lint.comments import is_one_slip_from

FEATURES = f"""
import os
config.environment["PATH"] = {str(SCRIPTS)!r} + os.pathsep + config.environment["PATH"]
config.substitutions += [("%verify", "FileCheck %s --check-prefix=SUBSTITUTED"), ("%os", "linux")]
config.available_features.add("here")
import platform, sys
config.available_features.add(platform.system())
config.environment["FLAGS"] = "-x"
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "Inputs"))
import toolchain
def offer(name):
    config.available_features.add(name)
if os.name == "windows":
    config.available_features.add("elsewhere")
    offer("by-function")
    for arch in ["arm", "mips"]:
        config.available_features.add(arch + "-registered-target")
    config.available_features.update(f"level-{{n}}" for n in range(3))
"""
GOOD = "; RUN: echo good | FileCheck %s\n; CHECK: good\n"
BESIDE_A_GOOD_CHECK = """\
; CHECK foo <missing-colon>
; CHECK-NEXT foo <missing-colon>
;CHECK-LABEL @main( <missing-colon>
; CHECK; foo <missing-colon>
; CHECK-EMPTY <missing-colon>
int x; // CHECK-NOT foo <missing-colon>
; check: foo <wrong-case>
; Check-Next: foo <wrong-case>
; CHECK-not: foo <wrong-case>
; CHECK-NXT: foo <misspelt-directive>
; CHECK-LABLE: foo <misspelt-directive>
; CHECKNEXT: foo <misspelt-directive>
; CHECK--NOT: foo <misspelt-directive>
; CHECK-: foo <misspelt-directive>
; CHECK-COUNT: foo <misspelt-directive>
; CHECK-COUNT2: foo <misspelt-directive>
; CHECK-DAG-NEXT: foo <misspelt-directive>
; CHECK{LITRAL}: foo <misspelt-directive>
; NOT-CHECK: foo <misspelt-directive>
; CEHCK: foo <misspelt-directive>
; CHEK-NOT: foo <misspelt-directive>
; REQUIRE: here <misspelt-directive>
; XFAIL * <misspelt-directive>
; CHECK : foo <stray-space>
; CHECK-NEXT\t: foo <stray-space>
; CHECK -NEXT: foo <stray-space>
; CHECK- NEXT: foo <stray-space>
; CHECK NEXT: foo <stray-space>
; RUN false <mistyped-run>
; RUN : false <mistyped-run>
; RUN; false <mistyped-run>
; run: false <mistyped-run>
; RUNN: cat %s <mistyped-run>
; RNU: cat %s <mistyped-run>
; OTHER: foo <unselected-prefix>
; CHECK-ARM-NEXT: this is the text <unselected-prefix>
; CHECK: call float @dx.op.unary.f32(i32 4, <wrong-opcode>
; CHECK: call float @dx.op.unary.f32(i32 13,
; REQUIRES: here && hree <unknown-feature>
; XFAIL: windows <unknown-feature>
; REQUIRES: elsewhere || by-function || mips-registered-target || level-2 || system-windows || target={{.*}}
; CHECK that the loop is unrolled.
; The CHECK-NOT below is what matters.
; CHECK-NOT is used here.
; Check: the loop should be gone
; RUN lines are above.
; Run the pass twice.
; NOTE: foo
; TODO: foo
; GPU: this is only slow on the old ones
; xCHECK: foo
; FIXME-CHECK: foo
; COM: CHECK-NXT: foo
; RUNX: cat %s | FileCheck %s
; RUN-DISABLED: cat %s | FileCheck %s
!0 = !{!"// CHECK foo"}
; lit-lint: ignore=missing-colons <bad-ignore>
"""
SCRIPTS_BY_NAME = {
    "a-prefix-is-reported-once": GOOD + "; OTHER: a <unselected-prefix>\n; OTHER-NEXT: b\n",
    "the-default-prefix-is-not-selected": (
        "# RUN: echo a | FileCheck %s --check-prefix A1\n# A1: a\n# CHECK: b <unselected-prefix>\n"
    ),
    "a-prefix-is-also-a-word": "; RUN: echo a | FileCheck %s -check-prefix=AVX\n; AVX: a\n; AVX costs more\n",
    "yaml-keys-are-no-prefixes": "# RUN: echo a | FileCheck %s\n# CHECK: a\nABI: gnu\n",
    "bare-lines": "RUN: echo a | FileCheck %s\nCHECK: a\nCHECK b <missing-colon>\nOTHER: c <unselected-prefix>\n",
    "an-unusual-comment": "-- RUN: echo a | FileCheck %s\n-- CHECK: a\n-- CHECK b <missing-colon>\n",
    "a-line-that-did-not-run": "; RUN: false\n; RUN: echo a | FileCheck %s --check-prefixes=AA,BB\n; AA: a\n; BB: a\n",
    "a-skipped-test": (
        "; UNSUPPORTED: here\n; RUN: %verify\n; SUBSTITUTED: a\n; SUBSTITUTED-NXT: b <misspelt-directive>\n"
    ),
    "a-continued-line": "; RUN: echo a | FileCheck %s \\\n; RUN: --check-prefix=LATE\n; LATE: a\n",
    "a-branch-not-taken": (
        "; RUN: echo a | FileCheck %s %if here %{--check-prefix=YES%} %else %{--check-prefix=NAY%}\n"
        "; YES: a\n; NAY: b\n; OTHER: c <unselected-prefix>\n"
    ),
    "a-defined-prefix": (
        "; DEFINE: %{prefix} = ONE\n; RUN: echo a | FileCheck %s --check-prefix=%{prefix}\n"
        "; ONE: a\n; TWO: b <unselected-prefix>\n"
    ),
    "a-prefix-by-machine": (
        "; RUN: echo a | FileCheck %s --check-prefix=ON-%os\n"
        "; ON-linux: a\n; ON-darwin: b\n; OFF: c <unselected-prefix>\n"
    ),
    "a-run-line-switched-off": GOOD + "; RUNX: echo b | FileCheck %s --check-prefix=LATER\n; LATER: b\n",
    "split-file": (
        "; RUN: split-file %s %t\n; RUN: echo a | FileCheck %t/a\n;--- a\n; CHECK: a\n; CHECK b <missing-colon>\n"
    ),
    "a-wrapper-script": "; RUN: sh %S/Inputs/wrapper.sh %s\n; CHECK: a\n",
    "a-keyword-as-prefix": (
        "; RUN: echo a | FileCheck %s --check-prefix=UNSUPPORTED\n; UNSUPPORTED: a <keyword-prefix>\n"
    ),
    "a-prefix-ending-in-one": "; RUN: echo a | FileCheck %s --check-prefix=NOXFAIL\n; NOXFAIL: a <keyword-prefix>\n",
    "no-filecheck": "; RUN: echo a\n; CHECK: a <no-filecheck>\n; CHECK-NEXT: b\n; SIZE: 4\n",
    "only-a-mistyped-run": "; RUN: true\n; RUN echo a | FileCheck %s --check-prefix=AA <mistyped-run>\n; AA: a\n",
    "an-accidental-end": "; RUN: true\n; For the BACKEND.\n; RUN: false <mistyped-run>\n",
    "a-deliberate-end": "; RUN: true\n; END.\n; RUN: false\n",
    "an-echo": "; RUN: cat %s | FileCheck %s\npresent\n; CHECK: present\n; CHECK: absent <self-match>\n",
    "an-echo-to-the-pypi-filecheck": "; RUN: cat %s | filecheck %s\n; CHECK: absent <self-match>\n",
    "its-own-input": "; RUN: FileCheck %s --input-file %s\n; CHECK: absent\n",
    "an-echo-that-is-stepped-over": "; RUN: cat %s | FileCheck %s\n; CHECK: {{^}}text\ntext\n",
    "dxc/unknown-suffixes": (
        GOOD + "; CHECK-COUNT-2: a <ignored-directive>\n; CHECK-EMPTY: <ignored-directive>\n"
        "; CHECK{LITERAL}: a <ignored-directive>\n"
    ),
    "wildcards": GOOD + "; CHECK: {{.*}} <only-wildcard>\n; CHECK-SAME: [[UNUSED:.*]] <only-wildcard>\n",
    "wildcards-with-a-job": (
        "; RUN: echo a | FileCheck %s --check-prefixes=CHECK,IDLE\n"
        "; CHECK: [[ALL:.*]]\n; CHECK-NOT: [[ALL]]\n; IDLE: {{.*}}\n"
    ),
    "comdat": "; RUN: echo 'ModuleID = %s' | FileCheck %s\n; CHECK: {{.*}}comdat <path-match>\n",
    "a-path-on-purpose": "; RUN: echo %s: note | FileCheck %s\n; CHECK: on-purpose.test\n; CHECK: note\n",
    "weak": "; RUN: echo weak in %s | FileCheck %s\n; CHECK: weak\n",
    "dxc/variables": (
        "; RUN: echo a b | FileCheck %s -DGIVEN=z\n; CHECK: a\n; CHECK-NOT: [[NEVER]] <undefined-variable>\n"
        "; CHECK-NOT: [[GIVEN]] [[FOLLOWING]] [[@LINE]]\n; CHECK: [[FOLLOWING:b]]\n"
    ),
    "a-prefix-like-a-directive": (
        "; RUN: echo a b | FileCheck %s --check-prefixes=AA,AA-SAME,BB-NOT,CC-EMPTY\n"
        "; AA: a\n; AA-SAME: b <ambiguous-prefix>\n; BB-NOT: c <ambiguous-prefix>\n; CC-EMPTY: d\n"
    ),
    "xfail-without-its-tool": "; RUN: no-such-tool %s | FileCheck %s\n; XFAIL: * <xfail-missing-tool>\n; CHECK: a\n",
    "xfail-under-not": "; RUN: not --crash no-such-tool\n; XFAIL: * <xfail-missing-tool>\n",
    "xfail-in-a-script": "; RUN: sh -c no-such-tool\n; XFAIL: * <xfail-missing-tool>\n",
    "xfail-for-a-reason": "; RUN: echo 'symbol: not found' | FileCheck %s\n; XFAIL: *\n; CHECK: good\n",
    "known-suffixes": "; RUN: echo a a | FileCheck %s\n; CHECK-COUNT-2: a\n; COM: CHECK: b\n",
    "silenced-in-the-file": GOOD + "; lit-lint: ignore=missing-colon, wrong-case\n; CHECK a\n; check: b\n",
    "silenced-on-one-line": GOOD + "; lit-lint: ignore-next-line=missing-colon\n; CHECK a\n; CHECK b <missing-colon>\n",
    "the-owner-of-a-prefix": GOOD + "; BORROWED: a\n",
    "the-user-of-that-prefix": "; RUN: echo a | FileCheck %S/the-owner-of-a-prefix.test --check-prefix=BORROWED\n",
    "the-user-of-a-check-file": "; RUN: echo a | FileCheck %S/Inputs/checks.txt\n",
}
CASES = {
    **{f"{name}.test": text for name, text in SCRIPTS_BY_NAME.items()},
    **{f"line-{index}.test": f"{GOOD}{line}\n" for index, line in enumerate(BESIDE_A_GOOD_CHECK.splitlines())},
    "Inputs/checks.txt": "CHECK: a\nCHECK-NXT: b <misspelt-directive>\nOTHER: c\n",
    "Inputs/toolchain.py": "def on_windows(config):\n    config.available_features.add('from-a-helper')\n",
    "other-systems.test": "; REQUIRES: Windows || Darwin || from-a-helper\n; RUN: true\n",
    "no-such-system.test": "; REQUIRES: Windoze <unknown-feature>\n; RUN: true\n",
    "quoted-prefixes.test": (
        "; RUN: echo a b c | FileCheck %s --check-prefixes='ONE','TWO' \"--check-prefix\" THREE\n"
        "; ONE: a\n; TWO: b\n; THREE: c\n; FOUR: d <unselected-prefix>\n"
    ),
    "prefixes-by-branch.test": (
        "; RUN: echo a b | FileCheck %s --check-prefixes=ONE%if here %{,TWO%}%if elsewhere %{,THREE%}\n"
        "; ONE: a\n; TWO-SAME: b\n; THREE-SAME: c\n; FOUR-SAME: d <unselected-prefix>\n; SHOULD-CHECK: e\n"
    ),
    "filecheck-in-a-word.test": "; RUN: sh -c 'echo a | FileCheck %s'\n; CHECK: a\n",
    "remarks.test": f"{GOOD}; CRITICAL: Must use %[[ARG]] (an argument).\n; LATER: nm %t\n;DEBUG_VALUE: f:x <- $dl\n",
    "variables.test": (
        '; RUN: export word=bad\n; RUN: echo $word <shell-variable>\n; RUN: echo "a ${FLAGS}" <shell-variable>\n'
        "; RUN: env PATH=%t:$PATH true <shell-variable>\n; RUN: echo $UNSET <shell-variable>\n"
        '; RUN: echo \'$FLAGS\' \\$FLAGS "$SYMBOL" $v0 a$B $ORIGIN -D$GLOBAL=1\n; RUN: sh -c "echo $FLAGS"\n'
    ),
    "bash/variables.test": "; RUN: echo $FLAGS\n",
    "bash/lit.local.cfg": "config.test_format = type(config.test_format)(True, force_execute_external=True)",
    "unverified.test": "; RUN: true -verify-each\nf(); // expected-error@+1 2 {{no}} <unverified-diagnostic>\n",
    "verified-otherwise.test": "; RUN: true -verify=c,cxx\n// expected-note {{no}} <unverified-diagnostic>\n",
    "verified.test": "; RUN: true -verify=c,expected\n// expected-note {{no}}\n",
    "verified-by-mlir.test": "; RUN: true --verify-diagnostics\n// expected-remark @below {{no}}\n",
    "quotes-a-diagnostic.test": f"{GOOD}; FIXME: expected-error {{{{no}}}}\n; c-expected-error {{{{no}}}}\n",
    "Inputs/wrapper.sh": "# RUN: true\n",
    "forgotten.c": "int x;\n// RUN: false <uncollected-file>\n",
    "silenced.c": "// RUN: false\n// lit-lint: ignore=uncollected-file\n",
    "README.txt": "RUN: is how a test starts\n",
    "helper.py": 'TEXT = """\n# RUN: false\n"""\n',
}
_MARK = re.compile(r" <([a-z-]+)>$", re.MULTILINE)
VARIANTS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom-and-no-final-newline": lambda text: text.removesuffix("\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("encode", VARIANTS.values(), ids=VARIANTS)
def test_each_case_gets_its_findings_and_no_other(lint, encode):
    files = {name: encode(_MARK.sub("", text)) for name, text in CASES.items()}
    configs = {"lit.cfg.py": CONFIG + FEATURES, "dxc/lit.local.cfg": "config.filecheck_dialect = 'dxc'\n"}
    result = lint({**files, **configs})
    expected = [
        f"{name}:{number}: {mark[1]}"
        for name, text in CASES.items()
        for number, line in enumerate(text.split("\n"), 1)
        if (mark := _MARK.search(line))
    ]
    assert set(result.findings) ^ set(expected) == set()
    assert len(result.findings) == len(expected)


@pytest.mark.parametrize("written", ["NXT", "NEXTT", "NEXR", "NETX", "ENXT", "EXT", "NEX", "ANEXT"])
def test_one_slip(written):
    assert is_one_slip_from(written, "NEXT")


@pytest.mark.parametrize("written", ["NEXT", "NE", "TXEN", "NEAR", "NEXTLY", ""])
def test_not_one_slip(written):
    assert not is_one_slip_from(written, "NEXT")
