"""Seeded makers of FileCheck cases. Each returns (checks, input, options), from so few letters that much matches."""

import re

ATOMS = [*"aaabbbc1 .", "[ab]", "[^a]", "[a-c]", "[[:alpha:]]", "[[:space:]]", "[[:digit:]]", "A", r"\.", "ab", "ba"]
ANCHORS = ["^", "$", "^", "$", "^", "$", "[[:<:]]", "[[:>:]]"]
REPETITIONS = ["", "", "", "*", "*", "+", "?", "{2} ", "{0,2}.", "{1,}b", "{1,3}a"]
REGEX_SCRAPS = [*r"ab1()[]{}|*+?^$.\-,:=", "[:alpha:]", "[:x:]", "[.", ".]", "[=", "=]", "{1", "{2,1}", "{256}", r"\1"]
REGEX_SCRAPS += [r"\g{1}", r"\g", r"\g{", "(a)", "[a", "space", "é", "()", "{0}", "0", "[[:", ":]]"]
NUMBER_SCRAPS = [*"NMH+-(),: %.#xXdu0128$@", "==", "@LINE", "add(", "div(", "max(", "0x", "N:", "%x,", "%.3d,", "Q"]
BLOCK_SCRAPS = ["[[", "]]", "{{", "}}", *"[]:#$@X a.*\\|(", "@LINE", "+1", "[[X:", "[[X]]", "[[#X]]", "[[#Y:]]"]
SUFFIX_SCRAPS = ["-", "-", "_", "NOT", "DAG", "NEXT", "EMPTY", "COUNT-", "0", "2", ":", ":", " ", "{LITERAL}", "{", "}"]
SUFFIX_SCRAPS += [",", "LITERAL", "CHECK", "COM", "RUN:", "A", "x", "\r", "99999999999999999999"]
SUFFIXES = ["", "", "", "-NEXT", "-SAME", "-NOT", "-NOT", "-DAG", "-DAG", "-DAG", "-LABEL", "-COUNT-2", "{LITERAL}"]
OPTIONS = [
    *("--match-full-lines", "--strict-whitespace", "--ignore-case", "--enable-var-scope", "--color", "-v", "-vv"),
    *("--allow-deprecated-dag-overlap", "--implicit-check-not=cc", "--implicit-check-not={{1+ }}", "--allow-empty"),
    *("--dump-input=always", "--dump-input=never", "--dump-input-context=0", "--dump-input-context=1", "-DX=a"),
    *("--dump-input-filter=annotation", "--dump-input-filter=annotation-full", "--dump-input-filter=all", "-D#N=1"),
]
SHOW_ALL = ["-vv", "--dump-input=never"]


def scraps(rng, choices, most):
    return "".join(rng.choices(choices, k=rng.randint(1, most)))


def text(rng, most=40):
    return scraps(rng, [*"aaaaabbbbcA11   \n\n.\t", "ab", "12"], most)


def regex(rng, depth=2):
    def item():
        if rng.random() < 0.08:
            return rng.choice(ANCHORS)
        atom = f"({regex(rng, depth - 1)})" if depth and rng.random() < 0.2 else rng.choice(ATOMS)
        return atom + rng.choice(REPETITIONS)

    return "|".join("".join(item() for _ in range(rng.randint(1, 2))) for _ in range(rng.choice([1, 1, 1, 2, 3])))


def regexes(rng):
    """With -vv, the range of each match and capture is printed."""

    def pattern():
        makers = [
            lambda: rng.choice("ab "),
            lambda: "{{" + regex(rng) + "}}",
            lambda: f"[[V{next(names)}:{regex(rng)}]]",
        ]
        names = iter(range(9))
        return "".join(rng.choice(makers)() for _ in range(rng.randint(1, 3))).strip() or "a"

    checks = "".join(f"CHECK-NOT: {pattern()}\n" for _ in range(4))
    filler = rng.choice(["", "", "-" * rng.randint(480, 520), "-\n" * rng.randint(240, 260)])
    return checks, filler + text(rng), SHOW_ALL + rng.choice([[], [], ["--ignore-case"], ["--strict-whitespace"]])


def back_references(rng):
    def pattern():
        return (
            f"[[V:{regex(rng, 1)}]]" + rng.choice(["", " ", "{{" + regex(rng, 0) + "}}"]) + "[[V]]" + rng.choice("ab ")
        )

    return "".join(f"CHECK-NOT: {pattern()}\n" for _ in range(3)), text(rng, 25), SHOW_ALL


def regex_syntax(rng):
    return f"CHECK: a{{{{{scraps(rng, REGEX_SCRAPS, 5)}}}}}{rng.choice(['', '1'])}\n", text(rng) + "a{1-]\\", SHOW_ALL


def block_syntax(rng):
    pattern = scraps(rng, BLOCK_SCRAPS, 6)
    options = [f"--implicit-check-not={scraps(rng, BLOCK_SCRAPS, 3)}"] if rng.random() < 0.2 else []
    return f"CHECK: {pattern}\n", text(rng) + "[[X", options


def directive_syntax(rng):
    checks = "".join(f"{rng.choice(['CHECK', 'A'])}{scraps(rng, SUFFIX_SCRAPS, 5)}: a\n" for _ in range(2))
    prefixes = rng.choice([[], ["--check-prefixes=CHECK,A,CHECK-2", "--allow-unused-prefixes"], ["--check-prefix=A"]])
    return (
        rng.choice(["", "CHECK: a\n"]) + checks + rng.choice(["", "CHECK-NOT: z\nCHECKS"]),
        "a\na a\n",
        [*prefixes, "-vv"],
    )


def expression(rng, depth=2):
    if not depth or rng.random() < 0.4:
        return rng.choice(["N", "M", "H", "Q", "@LINE", "0", "3", "-7", "0x1F", "010", "18446744073709551616"])
    left, right = expression(rng, depth - 1), expression(rng, depth - 1)
    form = rng.choice(["{}+{}", "{} - {}", "({}-{})", "mul({},{})", "div({}, {})", "min({},{})", "max({},{})"])
    return form.format(left, right)


def numbers(rng):
    form = rng.choice(["", "", "%d,", "%d,", "%x,", "%#.4X,", "%.2u,", "%.2,"]) + rng.choice(["", "", "R:", "N:"])
    block = rng.choice([form + expression(rng), form + expression(rng), form, scraps(rng, NUMBER_SCRAPS, 7)])
    checks = f"CHECK: [[#N:]] [[#%d,M:]] [[#%x,H:]]\nCHECK: [[#{block}]]\nCHECK-NOT: [[#R+1]]\n"
    return checks, "12 -5 ff\n" + scraps(rng, [*"0123 -F", "0x"], 30), ["-vv"]


def defines(rng):
    def define():
        name = rng.choice(["X", "#N", "#M", "#%x,H", "$G", "N", "#X", scraps(rng, NUMBER_SCRAPS, 3)])
        return f"-D{name}{rng.choice('=========+')}{rng.choice(['1', expression(rng), scraps(rng, NUMBER_SCRAPS, 3)])}"

    return "CHECK: [[X]] [[#N]]\n", "1 1\n", [define() for _ in range(rng.randint(1, 3))]


def directives(rng):
    """The patterns come from the input, mostly in its order, so that runs get far."""
    output = text(rng, 120)
    words = re.findall(r"\S{1,3}", output) or ["a"]
    places = sorted(rng.choices(range(len(words)), k=rng.randint(1, 7)))
    blocks = ["[[X:[ab]+]]", "[[X]]", "[[$G:.]]", "[[$G]]", "[[#N:]]", "[[#N+1]]", "{{.*}}", "{{$}}", "{{^}}", "cc"]
    blocks += ["[[X:.[[:space:]]+.]]", "[[@LINE]]", "é"]
    lines = [
        f"CHECK{rng.choice(SUFFIXES) * bool(index)}: {rng.choice(blocks) if rng.random() < 0.3 else words[place]}"
        if rng.random() < 0.95
        else "CHECK-EMPTY:"
        for index, place in enumerate(places)
    ]
    newline = rng.choice(["\n"] * 6 + ["\r\n", "\r", "\n\n"])
    return "\n".join(lines) + "\n", output.replace("\n", newline), rng.sample(OPTIONS, rng.randint(0, 4))


def equal_dags(rng):
    """A few patterns that overlap, many times each. `-v` shows where each one matched."""
    pool = ["a", "aa", "ab", "ba", "b", "aba", "{{a+}}", "{{b*}}", "{{a?b}}", "{{^}}", "[[X:[ab]]]", "[[Y:[ab]]]a"]
    pool += ["[[X]]", "[[X]][[X:.]]", "{{.}}[[X]]", "[[#N:]]", "[[#N]]", "[[#N]][[#N:]]"]
    patterns = rng.choices(rng.sample(pool, rng.randint(1, 4)), k=rng.randint(4, 16))
    checks = "".join(f"CHECK-{'NOT: c' if rng.random() < 0.03 else f'DAG: {each}'}\n" for each in patterns)
    return checks, scraps(rng, [*"aaaabb\n", "1 ", "11"], 90), ["-v", "--dump-input=never", "-DX=a", "-D#N=1"]


MAKERS = [regexes, back_references, regex_syntax, block_syntax, directive_syntax, numbers, defines, directives]
MAKERS += [equal_dags]
