"""Tiny lit suites, for the tests of shards, CI reports and dxil-lit."""

import os

import suites

CONFIG = suites.CONFIG.replace('"suite"', '"tiny"')
PASSES = "RUN: echo hello\n"
FAILS = "RUN: false\n"
MISSES_A_CHECK = "RUN: echo hello | FileCheck %s\n\nCHECK: goodbye\n"
FLAKY = "ALLOW_RETRIES: 2\nRUN: sh -c 'test -f %t && rm %t || { touch %t; false; }'\n"


def write_suite(folder, files, config=""):
    return suites.write(folder, {"lit.cfg.py": CONFIG + config, **files})


def forget_outer_ci(monkeypatch):
    """These tests may themselves run in a shard, on GitHub."""
    for name in list(os.environ):
        if name.startswith(("LIT_", "GITHUB_")):
            monkeypatch.delenv(name)
