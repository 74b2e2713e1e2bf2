"""Runs the examples of the README and the manual, and checks their links.

Each page runs in one folder that has a copy of `fixtures/`. A block after `<!-- file: NAME -->` is saved under that
name. In a `console` block bash runs each `$ ` line, which must exit with 0 or as `<!-- exit: N -->` says. The lines
shown under it must appear in its output, in order; `...` stands for any text.
"""

import ast
import re
import shutil
import subprocess
from importlib import import_module
from pathlib import Path

import pytest
from suites import environment, write

from pytest_dxil.features import FEATURES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (file|exit): (.+) -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


def missing_line(shown, output):
    remaining = iter(output.splitlines())
    for line in filter(str.strip, shown):
        pattern = ".*".join(map(re.escape, line.strip().split("...")))
        if not any(re.search(pattern, each) for each in remaining):
            return line
    return None


@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda p: p.name)
def test_examples(page, tmp_path):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    env = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="", PYTEST_ADDOPTS="-p no:randomly")
    for kind, value, language, text in BLOCK.findall(page.read_text()):
        if kind == "file":
            write(tmp_path, {value: text.encode()})
        for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if language == "console" else ():
            command, *shown = example.replace("\\\n", "").splitlines()
            done = subprocess.run(
                ["bash", "-c", f"exec 2>&1; {command}"], cwd=tmp_path, env=env, capture_output=True, text=True
            )
            assert done.returncode == (int(value) if kind == "exit" else 0), f"$ {command}\n{done.stdout}"
            assert missing_line(shown, done.stdout) is None, f"$ {command}\n{done.stdout}"


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {name}#{anchor}"


def test_the_api_page_lists_every_setting():
    declared = re.findall(r'(?:add|ini)\(\s*"([\w-]+)"', (ROOT / "pytest_dxil/plugin/options.py").read_text())
    declared += [option.name for name in FEATURES for option in import_module(f"pytest_dxil.features.{name}").OPTIONS]
    listed = re.findall(r"`([\w-]+)`", (ROOT / "docs/api.md").read_text())
    assert declared
    assert set(declared) <= set(listed)


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/README.md").read_text())
    assert {page.name for page in (ROOT / "docs").glob("*.md")} == {"README.md", *listed}


def test_troubleshooting_quotes_messages_that_we_print():
    ours = (path for path in (ROOT / "pytest_dxil").rglob("*.py") if "private-lit" not in path.parts)
    nodes = (node for path in ours for node in ast.walk(ast.parse(path.read_bytes())))
    printed = "\0".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    messages = re.findall(r"^\| `(.+?)` \|", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.MULTILINE)
    assert messages
    assert [each for each in messages if not all(part.strip() in printed for part in each.split("…"))] == []
