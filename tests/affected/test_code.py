"""Every way in which a build can change what a function does. Each change must run its test, and no other."""
# ruff: noqa: E501 (a row of a table is one program)

import os
import random
import re
import shutil

import pytest
from references import LLVM_BIN

# name: (the declarations and `int NAME(int n)`, the text that an edit replaces, what it becomes)
CHANGES = {
    "code": ("int NAME(int n) { return n * 77; }", "77", "78 + n / 3"),
    "callee": ("APART int callee(int n) { return n * 5; } int NAME(int n) { return callee(n) + 1; }", "* 5", "* 6"),
    "target": ("APART int t1(int n) { return n + 31; } APART int t2(int n) { return n + 32; } int NAME(int n) { return t1(n) * 3; }", "t1(n) *", "t2(n) *"),
    "inlined": ("static inline int small(int n) { return n + 9; } int NAME(int n) { return small(n); }", "9", "8"),
    "string": ('int NAME(int n) { return sum("a first string"); }', "first", "other"),
    "string_end": ('int NAME(int n) { return sum("longer"); }', "longer", "longer still"),
    "after_nul": ('int NAME(int n) { return hide("xy\\0abc")[n + 2]; }', "abc", "def"),
    "wide": ('int NAME(int n) { return hide(L"wide text")[n + 3]; }', "text", "TEXT"),
    "real": ("int NAME(int n) { return n * 1234.5678; }", "1234", "4321"),
    "table": ("static const int table[] = {5, 6, 7, 8, 9}; int NAME(int n) { return table[n]; }", "7", "70"),
    "local_table": ("int NAME(int n) { const short own[] = {1, 22, 333, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20}; return hide(own)[n]; }", "333", "334"),
    "table_of_strings": ('static const char *const words[] = {"zero", "unus", "duo", "tres"}; int NAME(int n) { return sum(words[n]); }', "duo", "dua"),
    "switch_of_strings": ('APART const char *word(int n) { switch (n) { case 0: return "null"; case 1: return "eins"; case 2: return "zwei"; case 3: return "drei"; default: return "viele"; } } int NAME(int n) { return sum(word(n)); }', "zwei", "zwo"),
    "signs": ('APART const char *sign(int n) { switch (n) { case 0: return "+"; case 1: return "-"; case 2: return "*"; case 3: return "/"; } return "?"; } int NAME(int n) { return sum(sign(n)); }', '"*"', '"^"'),
    "switch_of_numbers": ("int NAME(int n) { switch (n) { case 0: return 811; case 1: return 52; case 2: return 913; case 3: return 14; case 4: return 7; } return 0; }", "913", "914"),
    "jump_table": ("int NAME(int n) { switch (n) { case 0: case 2: return sum(\"\") + 4; case 1: case 6: return *hide(&n) * 9; case 3: return 7 / *hide(&n); case 4: return *hide(&n) << 3; case 5: return -*hide(&n); } return 0; }", "case 2: return sum(\"\") + 4; case 1: case 6:", "case 6: return sum(\"\") + 4; case 1: case 2:"),
    "pointer": ("APART int p1(int) { return 41; } APART int p2(int) { return 42; } int (*chosen[])(int) = {p1, p2, p1}; int NAME(int n) { return chosen[n](n); }", "p2, p1}", "p2, p2}"),
    "chain": ("struct Node { Node *next; int value; }; extern Node head; Node tail{&head, 3}, head{&tail, 1}; int NAME(int) { return hide(&head)->next->value; }", "&head, 3", "&head, 4"),
    "variable": ("int first_value = 64; int NAME(int) { return first_value; }", "64", "65"),
    "from_zero": ("int from_nothing = 0; int NAME(int) { return from_nothing; }", "= 0", "= 1"),
    "other_variable": ("int va, vb; int NAME(int n) { *hide(&va) = n; *hide(&vb) = 9; return *hide(&va); }", "return *hide(&va)", "return *hide(&vb)"),
    "overridden": ("struct A { virtual int f(); }; int A::f() { return 1; } struct B : A { /**/ }; int NAME(int) { return hide<A>(new B)->f(); }", "/**/", "int f() override { return 2; }"),
    "base": ("struct P { virtual ~P() {} }; struct Q : P {}; struct R : P {}; struct S : Q {}; int NAME(int) { return !!dynamic_cast<Q *>(hide<P>(new S)); }", "S : Q", "S : R"),
    "caught": ("struct E1 {}; struct E2 {}; APART void thrower(int n) { if (n) throw E1(); throw E2(); } APART int inner(int n) { try { thrower(n); } catch (E1) { return 1; } return 0; } int NAME(int n) { try { return inner(n); } catch (...) { return 2; } }", "catch (E1)", "catch (E2)"),
    "unlikely": ("__attribute__((cold, noinline)) int rare(int n) { return *hide(&n); } int NAME(int n) { if (__builtin_expect(n == 2, 0)) return rare(n) * 123 + rare(5); return 1; }", "123", "124"),
    "imported": ("int NAME(int n) { return (*hide(toupper))(*hide(\"q\")); }", "toupper", "tolower"),
    "threaded": ("APART void *work(void *) { return (void *)17; } int NAME(int) { pthread_t t; void *r; sigset_t all; sigfillset(&all); pthread_sigmask(SIG_BLOCK, &all, 0); pthread_create(&t, 0, work, 0); pthread_join(t, &r); return (long)r; }", "17", "18"),
    "forked": ("APART int in_child() { return *hide(\"A\") + 1; } int NAME(int) { int s; if (!fork()) _exit(in_child()); wait(&s); return s; }", "+ 1", "+ 2"),
    "handler": ("int trapped; APART void on_trap(int) { trapped = 21; } int NAME(int) { signal(SIGTRAP, on_trap); raise(SIGTRAP); return *hide(&trapped); }", "21", "22"),
    "at_exit": ("APART void bye() { printf(\"%d\", 51); } int NAME(int) { return atexit(bye); }", "51", "52"),
    "biased": ("static const long before[] = {1, 2, 3, 4}, biased_table[] = {11, 12, 13, 14}; int NAME(int n) { return hide(biased_table - 1)[n + 1] + *hide(before); }", "13", "31"),
    "past_the_end": ("static const long ends[] = {1, 2, 3, 44}; int NAME(int n) { return hide(ends + 4)[-1]; }", "44", "45"),
}  # fmt: skip
HEAD = """
#include <cctype>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#define APART __attribute__((noinline, used))
template <class T> static inline T *hide(T *pointer) { asm volatile("" : "+r"(pointer) : : "memory"); return pointer; }
APART static int sum(const char *text) { int total = 0; for (text = hide(text); *text;) total = total * 7 % 9973 + *text++; return total; }
"""
MANY = 'asm(".text\\n' + "".join(f".type f{n}, @function; f{n}: ret;" for n in range(5000)) + '");'
BUILDS = {
    "gcc": ("g++", "-O2"),
    "gcc-unoptimised": ("g++", "-O0", "-fPIC", "-rdynamic", "-Wl,-z,pack-relative-relocs"),
    "clang-lld": ("clang++-22", "-O2", "-fPIC", "-ffunction-sections", "-fdata-sections", f"-B{LLVM_BIN}", "-fuse-ld=lld", "-Wl,--gc-sections,--icf=all,-O2"),
}  # fmt: skip


class Toy:
    """One program with a job for each name, and a test for each job, which expects what it printed at first."""

    def __init__(self, project, jobs, build, common=""):
        self.project, self.jobs, self.common = project, dict(jobs), common
        self._compiler, *self.flags = build
        self.build()
        self.expected = self.outputs()
        project.write(
            {
                f"test/{name}.test": f"RUN: toy {name} | FileCheck --match-full-lines %s\nCHECK: {text}"
                for name, text in self.expected.items()
            }
        )

    def build(self, padding=1):
        jobs = (text.replace("int NAME", f"APART int {name}_job") for name, text in self.jobs.items())
        calls = (f'if (!strcmp(words[1], "{name}")) printf("%d", {name}_job(count));' for name in self.jobs)
        moves = f'asm(".text\\n.fill {padding},1,0x90\\n.section .rodata\\n.fill {padding}\\n.text");'
        source = [HEAD, self.common, *jobs, "int main(int count, char **words) {", *calls, "}"]
        self.project.write({"toy.cpp": "\n".join(source), "padding.cpp": moves})
        self.project.compile("padding.cpp", "toy.cpp", "-obin/toy", *self.flags, compiler=self._compiler)

    def outputs(self):
        return {name: os.popen(f"'{self.project.root}/bin/toy' {name}").read() for name in self.jobs}

    def broken(self):
        return {name for name, text in self.outputs().items() if text != self.expected[name]}

    def edit(self, name, old, new):
        assert old in self.jobs[name]
        self.jobs[name] = self.jobs[name].replace(old, new)


@pytest.mark.parametrize("build", BUILDS)
def test_each_kind_of_change_runs_its_own_test(project, build):
    toy = Toy(project, {name: change[0] for name, change in CHANGES.items()}, BUILDS[build])
    assert re.search(r"\d\d warm", project.record().output)
    toy.build(padding=777)
    assert (ran := project.run()).tests == set(), ran
    names, broken = list(CHANGES), set()
    # Neighbours in the source are often neighbours in the program, and are changed at different times.
    for group in (names[0:-2:3], names[1:-2:3], names[2:-2:3], names[-2:]):
        for name in group:
            toy.edit(name, *CHANGES[name][1:])
        toy.build()
        broken.update(group)
        ran = project.run()
        assert ran.failed == broken == toy.broken(), ran
        assert len(ran.passed) <= len(CHANGES) // 5, ran


EVERYONES = {
    "constructor": ("int value; static struct S { S() { *hide(&value) = 1; } } s;", "= 1", "= 2"),
    "new-constructor": ("int value; /**/", "/**/", "__attribute__((constructor)) void set() { value = 2; }"),
    "order-of-constructors": ("int value; __attribute__((constructor(200))) void a() { value = 1; } __attribute__((constructor(300))) void b() { value = 2; }", "200", "400"),
    "thread-local": ("thread_local int value = 1;", "= 1", "= 2"),
    "section": ('__attribute__((section("mine"), used)) int entry = 1; extern "C" int __start_mine;\n#define value __start_mine', "= 1", "= 2"),
    "resolver": ('APART int one() { return 1; } APART int two() { return 2; } APART int pick() { return 1; } extern "C" void *resolve() { return (void *)(pick() == 1 ? one : two); } int get() __attribute__((ifunc("resolve")));\n#define value get()', "pick() { return 1", "pick() { return 0"),
    "assembly": ('asm(".text\\nunnamed: mov $1, %eax\\nret"); extern "C" int unnamed();\n#define value unnamed()', "$1", "$2"),
    "data-in-code": ('asm(".text\\nin_code: .long 1\\n.fill 16,1,0x90"); extern "C" __attribute__((visibility("hidden"))) int in_code;\n#define value in_code', ".long 1", ".long 2"),
}  # fmt: skip


@pytest.mark.parametrize(("common", "old", "new"), EVERYONES.values(), ids=EVERYONES)
def test_a_change_outside_the_functions_that_run(project, common, old, new):
    toy = Toy(project, {"value": "int NAME(int) { return value; }"}, ("g++", "-O0"), common)
    project.run()
    toy.common = common.replace(old, new)
    toy.build()
    assert (ran := project.run()).failed == toy.broken() == {"value"}, ran


@pytest.mark.parametrize(
    ("flags", "why"),
    [("-s", "is stripped"), ("-no-pie", "is not linked with -pie"), ("-static", "is not linked with -pie"), ("-mcmodel=large", "is built for a large code model"), ("-fsanitize=address", "runs code before its libraries"), ("-flto", None), ("-Wl,-x", None), ("-static-pie", "chooses functions")],
)  # fmt: skip
def test_other_builds(project, flags, why):
    toy = Toy(project, {name: CHANGES[name][0] for name in ("string", "code")}, ("g++", "-O1", flags))
    project.record()
    toy.edit("string", *CHANGES["string"][1:])
    toy.build()
    ran = project.run()
    assert (ran.failed, ran.passed) == ({"string"}, {"code"} if why else set()), ran
    assert not why or f"counts as one file: it {why}" in ran.output


@pytest.mark.parametrize("name", ["table_of_strings", "switch_of_strings", "signs"])
def test_a_string_that_only_a_table_of_distances_leads_to(project, name):
    """GNU ld keeps the strings in their order, so the table's own bytes stay the same."""
    text, old, _ = CHANGES[name]
    toy = Toy(project, {"string": CHANGES["string"][0], name: text}, ("clang++-22", "-O2", "-fPIC"))
    project.run()
    toy.edit(name, old, old.replace("*", "^").replace("d", "D").replace("z", "Z"))
    toy.build()
    assert (ran := project.run()).tests == ran.failed == {name}, ran


def test_libraries_and_plugins(project):
    library = """
        int first() { return 0; } int second() { return 0; } int limit = 0; const char *title = "a";
        int hook() { return 0; } int hooked() { return hook(); }"""
    plugin = "extern int offered; int entry() { return offered; } int setting = 0;"
    program = """
        #include <dlfcn.h>
        int first(), second(), hooked(); extern int limit; extern const char *title; int offered = 0; int offer() { return offered; }
        int by_limit() { return limit; } int by_title() { return *title - 'a'; }
        void *find(const char *name) { return dlsym(dlopen("plugin.so", RTLD_NOW), name); }
        int main(int count, char **words) {
          switch (*words[1]) {
          case '1': return first(); case '2': return second(); case 'l': return by_limit(); case 't': return by_title();
          case 'h': return hooked(); case 'e': return ((int (*)())find("entry"))(); case 's': return *(int *)find("setting");
          case 'o': return find("optional") != 0;
          }
        }"""
    sources = {"library.c": library, "plugin.c": plugin, "toy.c": program}

    def build(*edits):
        for name, old, new in edits:
            sources[name] = sources[name].replace(old, new)
        project.write(sources)
        project.compile("-shared", "-fPIC", "library.c", "-obin/liblibrary.so", compiler="gcc")
        project.compile("-shared", "-fPIC", "plugin.c", "-obin/plugin.so", compiler="gcc")
        paths = "-Wl,-rpath,$ORIGIN/first:$ORIGIN"
        project.compile("toy.c", "-obin/toy", "-rdynamic", "-Lbin", "-llibrary", paths, compiler="gcc")

    names = ("1", "2", "limit", "title", "hook", "entry", "setting", "optional")
    project.tests(**{name: f"toy {name}" for name in names})
    build()
    project.record()
    build(
        ("library.c", "first() { return 0", "first() { return 1"),
        ("library.c", '"a"', '"b"'),
        ("plugin.c", "setting = 0", "setting = 1"),
    )
    assert (ran := project.run()).tests == ran.failed == {"1", "title", "setting"}, ran
    build(
        ("library.c", "limit = 0", "limit = 1"),
        ("toy.c", "offered = 0", "offered = 1"),
        ("plugin.c", "int entry", "int optional; int entry"),
    )
    assert (ran := project.run()).tests == ran.failed == set(names) - {"2", "hook"}, ran
    build(("toy.c", "int by_limit", "int hook() { return 1; } int by_limit"))
    assert (ran := project.run()).tests == ran.failed == set(names) - {"2"}, ran
    project.write({"other.c": library.replace("second() { return 0", "second() { return 1"), "bin/first/.keep": ""})
    project.compile("-shared", "-fPIC", "other.c", "-obin/first/liblibrary.so", compiler="gcc")
    assert "2" in project.run().failed


def test_functions_of_one_name_in_two_files_and_a_strong_symbol(project):
    one = "static int helper() { return 0; } int one() { return helper(); } __attribute__((weak)) int three() { return 0; }"
    two = "static int helper() { return 0; } int two() { return helper(); }"
    main = "int one(), two(), three(); int main(int n) { return n == 1 ? one() : n == 2 ? two() : three(); }"
    project.write({"one.c": one, "two.c": two, "main.c": main})
    project.tests(one="toy", two="toy 2", three="toy 2 3")
    project.compile("one.c", "two.c", "main.c", "-obin/toy", compiler="gcc")
    project.record()
    project.write({"two.c": two.replace("return 0", "return 1") + "int three() { return 1; }"})
    project.compile("one.c", "two.c", "main.c", "-obin/toy", compiler="gcc")
    assert (ran := project.run()).tests == ran.failed == {"two", "three"}, ran


def test_a_tool_counts_by_function_behind_wrappers_and_whole_as_data(project):
    toy = Toy(project, {name: CHANGES[name][0] for name in ("code", "string")}, BUILDS["gcc"])
    project.write({"bin/wrapper": '#!/bin/sh\ntimeout 100 env A=b toy "$@"\n'})
    check = f"| grep -x {toy.expected['code']}"
    start = "import subprocess; subprocess.run(['toy', 'code'])"
    project.tests(
        wrapped=f"wrapper code {check}",
        python=f'%python -Sc "{start}" {check}',
        read="toy code\nRUN: grep -q first %top/bin/toy",
    )
    project.record()
    toy.edit("string", *CHANGES["string"][1:])
    toy.build()
    assert (ran := project.run()).tests == ran.failed == {"string", "read"}, ran
    toy.edit("code", *CHANGES["code"][1:])
    toy.build()
    assert project.run().failed == {"string", "read", "code", "wrapped", "python"}


def test_a_function_that_a_warm_tool_no_longer_watches_counts_for_all(project):
    toy = Toy(project, {name: CHANGES[name][0] for name in ("code", "callee")}, BUILDS["gcc"], MANY)
    line = f"toy code | FileCheck %s\nCHECK: {toy.expected['code']}"
    project.tests(a_many="\nRUN: ".join(["toy code"] * 40), **{f"b{n}": line for n in range(13)})
    project.tests(y_others="\nRUN: ".join(["toy callee"] * 30), z_last="toy callee")
    project.run()
    toy.edit("code", *CHANGES["code"][1:])
    toy.build()
    ran = project.run()
    assert ran.failed == {"code", *(f"b{n}" for n in range(13))} and "z_last" not in ran.tests, ran


def test_functions_that_go_unwatched_in_a_rerun_stay_in_the_footprints(project):
    toy = Toy(project, {"callee": CHANGES["callee"][0]}, BUILDS["gcc"], MANY)
    project.tests(**{f"t{n}": f"toy callee | FileCheck %s\nCHECK: {toy.expected['callee']}" for n in range(40)})
    project.run()
    toy.edit("callee", "callee(n) + 1", "callee(*hide(&n)) + 1")
    toy.build()
    assert len(project.run().passed) == 41
    toy.edit("callee", *CHANGES["callee"][1:])
    toy.build()
    assert len(project.run().failed) == 41


def test_untested_functions_are_listed_and_covering_selects_by_name(project):
    jobs = {name: CHANGES[name][0] for name in ("code", "callee", "target")}
    toy = Toy(project, jobs, BUILDS["gcc"])
    project.record()
    assert project.pytest("--lit-covering", r"^callee\(int\)$").tests == {"callee"}
    assert project.pytest("--lit-covering", "t1|code_job").tests == {"target", "code"}
    nobody, unknown, bad = (project.pytest("--lit-covering", pattern) for pattern in ("^t2", "no_such", "("))
    assert (nobody.exit_code, nobody.tests, unknown.exit_code, bad.exit_code) == (0, set(), 4, 4)
    toy.edit("target", "32", "33")
    toy.edit("code", "77", "78")
    toy.build()
    ran = project.run()
    assert ran.tests == {"code"} and "no test executed 1 changed function:\n  t2(int)\n" in ran.output, ran
    assert "test/code.test: it executes a changed function of bin/toy" in ran.output


def test_each_googletest_case_has_its_own_footprint(project):
    source = """
        #include <gtest/gtest.h>
        int one() { return 1; } int two() { return 2; }
        TEST(Toy, One) { EXPECT_EQ(one(), 1); } TEST(Toy, Two) { EXPECT_EQ(two(), 2); }"""
    config = project.config + "config.test_format = lit.formats.GoogleTest('.', 'Tests')"
    project.write(
        {
            "test/lit.cfg.py": config,
            "cases.cpp": source.replace("{ return 2; }", ";"),
            "two.cpp": "int two() { return 2; }",
        }
    )
    project.compile("-c", "cases.cpp")
    link = ("cases.o", "two.cpp", "-lgtest", "-lgtest_main", "-otest/ToyTests")
    project.compile(*link)
    project.record()
    project.write({"two.cpp": "int two() { return 3; }"})
    project.compile(*link)
    assert (ran := project.run()).tests == ran.failed == {"Toy.Two"}, ran


def test_breakpoints_change_no_verdict(project):
    source = """
        #include <signal.h>
        #include <stdio.h>
        #include <sys/syscall.h>
        int later() { return 0; }
        int main(int count, char **words, char **variables) {
          long all = -1;
          if (*words[1] == 'e') while (*variables) puts(*variables++);
          if (*words[1] == 't') __builtin_trap();
          if (*words[1] == 'i') __asm__("int3");
          if (*words[1] == 'm') syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, 0, 8);
          return later();
        }"""
    project.write({"toy.c": source})
    project.compile("toy.c", "-g", "-obin/toy", compiler="gcc")
    project.tests(
        environment="toy e | not grep PRELOAD\nRUN: toy e | not grep PRELOAD\nRUN: sh -c 'toy e' | not grep PRELOAD",
        descriptors="sh -c 'ls /proc/self/fd' | count 4",
        trap="not --crash toy t\nRUN: not --crash toy i",
        masked="toy m",
        debugged=f"{shutil.which('gdb')} -batch -ex run --args toy x | grep 'exited normally'",
    )
    assert (ran := project.run()).exit_code == 0, ran
    assert project.run().tests == {"masked"}


@pytest.mark.parametrize(("seed", "build"), list(enumerate(BUILDS)))
def test_random_edits_give_the_verdicts_of_a_full_run(project, seed, build):
    chance, count = random.Random(seed), 16

    def new_job(index):
        number, earlier = chance.randrange(1000), chance.randrange(index) if index else None
        numbers = ", ".join(str(chance.randrange(10**6)) for _ in range(chance.randrange(3, 9)))
        cases = " ".join(
            f"case {n}: return {chance.choice([f'*hide(&n) * {n + number}', str(number * n)])};"
            for n in chance.sample(range(7), 6)
        )
        word = "".join(chance.choices("abc", k=chance.randrange(6)))
        values = [f'sum("{word}")', f"(int)(n * {number}.25)", f"data{index}[n]", f"pick{index}(n)"]
        values += (
            [f"job{earlier}_job(n)", f"data{earlier}[n - 1]", f"*hide(job{earlier}_job) == job0_job"] if index else []
        )
        kind = chance.choice(["static const int", "int", "static long"])
        # `pick` names the array, since a change of data that no code names runs every test.
        return f"""{kind} data{index}[] = {{{numbers}}};
            static int pick{index}(int n) {{ switch (n) {{ {cases} }} return data{index}[0]; }}
            int NAME(int n) {{ return {" + ".join(f"({each})" for each in chance.sample(values, 2))}; }}"""

    toy = Toy(project, {f"job{index}": new_job(index) for index in range(count)}, BUILDS[build])
    project.run()
    spared = 0
    for _ in range(5):
        for index in chance.sample(range(count), 2):
            text = toy.jobs[f"job{index}"]
            one_number = re.sub(r"(?<=, )\d+", lambda _: str(chance.randrange(10**6)), text, count=2)
            toy.jobs[f"job{index}"] = chance.choice([new_job(index), one_number])
        toy.build(padding=chance.randrange(1, 300))
        ran = project.run()
        assert ran.failed == toy.broken(), ran
        spared += count - len(ran.tests)
    assert spared > count // 2, ran
