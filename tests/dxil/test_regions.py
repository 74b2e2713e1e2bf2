import os
import shlex
import sys

import pytest
from references import program
from tiny_dxc import write_tree


def region(code, body="old\n", name="R", indent=""):
    return f"{indent}// <py::lines('{name}')>{code}</py>\n{indent}// {name}:BEGIN\n{body}{indent}// {name}:END\n"


def pair(code, before, after, prelude="", **more):
    return prelude + region(code, before, **more), prelude + region(code, after, **more)


UPDATES = {
    "a-string": pair(r"'a\nb\n'", "old\n", "a\nb\n"),
    "a-generator": pair("(str(n) for n in range(2))", "", "0\n1\n"),
    "nothing": pair("[]", "old\n", ""),
    "old-lines-without-the-indent": pair("sorted(map(repr, lines))", "\tb\n\t a\n", "\t' a'\n\t'b'\n", indent="\t"),
    "an-empty-line-is-indented": pair("['a', '', 'b']", "", "  a\n  \n  b\n", indent="  "),
    "a-newline-in-an-item-is-not": pair(r"['a\nb']", "", "  a\nb\n", indent="  "),
    "outer-empty-lines-go": pair("['', 'a', '']", "", "a\n"),
    "a-block-defines-names": pair(
        "[f(n) for n in 'ab']", "", "aa\nbb\n", "  /* <py>\n  def f(x):\n    return x * 2\n  </py> */\n"
    ),
    "code-on-its-own-line": pair("\n  'a'\n", "", "a\n"),
    "printing-tags-change-nothing": pair("'a'", "", "a\n", "<py::output(1)/> <py::eval(2)>x</py> <python>\n"),
    "a-longer-name-is-another": tuple(
        text.replace("// R:BEGIN", "// X-R:BEGIN\n// X-R:END\n// R:BEGIN") for text in pair("'a'", "", "a\n")
    ),
    "names-repeat": (region("'a'") + region("'b'"), region("'a'", "a\n") + region("'b'", "b\n")),
    "our-database": pair("dxil_db.operation(4).name", "", "LoadInput\n"),
}


@pytest.mark.parametrize(("before", "after"), UPDATES.values(), ids=UPDATES)
def test_update(command, tmp_path, before, after):
    (tmp_path / "a.h").write_text(before)
    assert command("update", "a.h").out == "a.h: updated\n"
    assert (tmp_path / "a.h").read_text() == after


SAVED = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "no-final-newline": lambda data: data.rstrip(),
    "trailing-spaces": lambda data: data.replace(b"BEGIN", b"BEGIN  ").replace(b"END", b"END\t"),
    "latin-1-and-mixed-endings": lambda data: data + b"// caf\xe9\r\n",
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_stays_as_it_was_saved(command, tmp_path, save):
    before, after = pair("letters", "old\n", "a\né\n", "/* <py>\nletters = ['a',\n 'é']\n</py> */\n")
    path = tmp_path / "it's é.h"
    path.write_bytes(save(before.encode()))
    assert command("update", path).code == 0
    assert path.read_bytes() == save(after.encode())


def test_a_fresh_file_is_not_touched(command, tmp_path):
    for name, text in {"fresh.h": region("'a'", "a\n"), "plain.h": "int  x;\n"}.items():
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (1, 1))
    assert command("update", "fresh.h", "plain.h").out == "fresh.h: up to date\nplain.h: no generated regions\n"
    assert {path.stat().st_mtime for path in tmp_path.iterdir()} == {1}


def test_tags_use_the_named_checkout_or_else_their_own(command, tmp_path, tree):
    path = write_tree(tmp_path / "dxc", newer=False) / "a.h"
    path.write_text(region("hctdb_instrhelp.names()[-1:] + [dxil_db.operations[-1].name]"))
    command("update", path)
    assert "\nFetch\nFetch\n" in path.read_text()
    command("update", path, "--dxc-source", tree)
    assert "\nBlend\nBlend\n" in path.read_text()


FAULTS = {
    "no-end": ("\n" + region("'a'").replace("R:END", ""), "bad.h:3: this region has no R:END"),
    "no-end-but-the-next-regions": (
        region("'a'").replace("R:END", "") + region("'b'"),
        "bad.h:2: this region has no R:END",
    ),
    "no-begin": (region("'a'").replace("R:BEGIN", "") + region("'b'"), "bad.h:1: this tag's region has no R:BEGIN"),
    "one-line": ("<py::lines('R')>'a'</py> R:BEGIN R:END\n", "bad.h:1: R:BEGIN and R:END need a line each"),
    "nested": (
        "<py::lines('A')>''</py><py::lines('B')>''</py>\nA:BEGIN\nB:BEGIN\nB:END\nA:END",
        "bad.h:3: region B begins inside",
    ),
    "open-tag": ("\n<py>x = 1\n" + region("'a'"), "bad.h:2: this tag has no </py>"),
    "unknown-tag": ("<py::line('R')>1</py>", "bad.h:1: unknown kind of tag 'line'; the nearest are lines"),
    "bare-name": ("<py::lines(R)>1</py>", "bad.h:1: this tag needs its region's name in quotes"),
    "raises": ("\n\n" + region("1 / 0"), "bad.h:3: this tag raised: ZeroDivisionError"),
    "raises-lazily": (region("(1 / 0 for _ in 'a')"), "bad.h:1: this tag raised: ZeroDivisionError"),
    "raises-in-a-block": (
        "<py>\ndef f():\n  raise OSError('x')\n</py>\n" + region("f()"),
        "bad.h:3: this tag raised: OSError: x",
    ),
    "syntax": ("<py>\n\nx = = 1\n</py>\n" + region("'a'"), "bad.h:3: this tag raised: SyntaxError"),
    "exits": (region("sys.exit(0)"), "bad.h:1: this tag raised: SystemExit"),
    "dies": (region("__import__('os')._exit(7)"), "bad.h: its Python code ended the process with code 7"),
    "gives-none": (region("None"), "bad.h:1: this tag must give a string or lines of text, not NoneType"),
    "gives-numbers": (region("[1]"), "bad.h:1: this tag must give a string or lines of text, not int"),
    "gives-a-tag": (region("'<' + 'py>'"), "bad.h:1: this tag's text holds <py>"),
    "gives-a-marker": (region("'R:' + 'END'"), "bad.h:1: this tag's text holds R:END"),
    "no-checkout": (region("hctdb_instrhelp.names()"), "bad.h:1: this tag needs a DXC checkout"),
    "utf-16": ("\0".join(region("'a'")), "bad.h: it is saved as UTF-16"),
    "too-many-tags": ("<py></py>\n" * 1001, "bad.h:1001: more than 1000 tags"),
}


@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_its_line_and_changes_no_file(command, tmp_path, text, message):
    files = {"good.h": region("'a'"), "bad.h": text}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    result = command("update", *files)
    assert result.code == 2
    assert message in result.err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_faults_in_and_of_a_checkout(command, tmp_path, tree):
    (tmp_path / "a.h").write_text(region("hctdb_instrhelp.broken()"))
    error = command("update", "a.h", "absent.h", "--dxc-source", tree).err
    assert "a.h:1: this tag raised: KeyError: 'no such table' (raised at " in error
    assert "hctdb_instrhelp.py:14)" in error
    assert "absent.h: cannot read it" in error
    assert "is not the top of a DXC checkout" in command("update", "a.h", "--dxc-source", tmp_path).err


def test_an_edit_during_the_run_is_not_lost(command, tmp_path):
    (tmp_path / "a.h").write_text(region("__import__('pathlib').Path('a.h').write_text('mine') and 'a'"))
    assert "a.h: it was changed during the run" in command("update", "a.h").err
    assert (tmp_path / "a.h").read_text() == "mine"


def test_a_failed_write_takes_back_the_earlier_ones(command, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.h").write_text(region("'a'"))
    (tmp_path / "sub/b.h").write_text(region("__import__('os').rename('sub', 'moved') or 'b'"))
    assert "sub/b.h: it was changed during the run" in command("update", "a.h", "sub/b.h").err
    assert (tmp_path / "a.h").read_text() == region("'a'")


@pytest.mark.parametrize("ini", ["pytest.ini", "pyproject.toml"])
def test_clang_format_follows_the_config_and_leaves_other_languages(command, tmp_path, ini):
    formatter = program("clang-format-19")
    section = {"pytest.ini": "[pytest]", "pyproject.toml": "[tool.pytest.ini_options]"}[ini]
    (tmp_path / ini).write_text(
        f"{section}\ndxil_formatter = {formatter if ini == 'pytest.ini' else repr(formatter)}\n"
    )
    (tmp_path / "src").mkdir()
    (tmp_path / "src/.clang-format").write_text("PointerAlignment: Left\n")
    for name in ("src/a.h", "src/a.rst"):
        (tmp_path / name).write_text(region("'int  *p;'"))
    assert command("update", "src/a.h", "src/a.rst").code == 0
    assert "\nint* p;\n" in (tmp_path / "src/a.h").read_text()
    assert "\nint  *p;\n" in (tmp_path / "src/a.rst").read_text()
    assert command("update", "src/a.h", "--formatter", f"{formatter} -i").out == "src/a.h: up to date\n"


def python(code):
    return shlex.join([sys.executable, "-c", code, "{path}"])


def test_any_formatter_gets_the_text_and_the_path(command, tmp_path):
    path = tmp_path / "a $b.txt"
    path.write_text(region("'a'"))
    command("update", path, "--formatter", python("import sys; print(sys.stdin.read() + sys.argv[1])"))
    assert path.read_text() == region("'a'", "a\n") + f"{path}\n"


FORMATTERS = {
    "fails": (python("exit('no style')"), "a.h: the formatter exited with code 1\nno style"),
    "prints-a-status": (python("print('1 file done')"), "a.h: the formatter's output lacks the file's tags"),
    "missing": ("./absent", "a.h: the formatter ./absent was not found"),
    "open-quote": ("'x", "cannot split the formatter's command"),
}


@pytest.mark.parametrize(("formatter", "message"), FORMATTERS.values(), ids=FORMATTERS)
def test_a_bad_formatter_changes_nothing(command, tmp_path, formatter, message):
    (tmp_path / "a.h").write_text(region("'a'"))
    assert message in command("update", "a.h", "--formatter", formatter).err
    assert (tmp_path / "a.h").read_text() == region("'a'")
