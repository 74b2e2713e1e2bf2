"""Tiny lit suites, for the tests of shards, CI reports and dxil-lit."""

import os

CONFIG = """\
import lit.formats
config.name = "tiny"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
"""
PASSES = "RUN: echo hello\n"
FAILS = "RUN: false\n"
MISSES_A_CHECK = "RUN: echo hello | FileCheck %s\n\nCHECK: goodbye\n"
FLAKY = "ALLOW_RETRIES: 2\nRUN: sh -c 'test -f %t && rm %t || { touch %t; false; }'\n"


def write_suite(folder, files, config=""):
    for name, text in {"lit.cfg.py": CONFIG + config, **files}.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return folder


def forget_outer_ci(monkeypatch):
    """These tests may themselves run in a shard, on GitHub."""
    for name in list(os.environ):
        if name.startswith(("LIT_", "GITHUB_")):
            monkeypatch.delenv(name)
