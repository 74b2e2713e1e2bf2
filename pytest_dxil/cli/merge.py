"""`dxil-merge`: joins the results of a run's shards into one report."""

from __future__ import annotations

import argparse
import contextlib
import glob
import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pytest_dxil import features
from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Settings, Summary, load
from pytest_dxil.features.shard import stored
from pytest_dxil.features.shard.merge import faults_of
from pytest_dxil.report.causes import Causes
from pytest_dxil.report.github import commands_paused, write_step_summary
from pytest_dxil.report.junit import to_junit
from pytest_dxil.report.result import Result
from pytest_dxil.report.tally import all_skipped_warning, tally
from pytest_dxil.report.text import one_line


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        lines, passed = _merge(args)
    except InputError as error:
        print(f"dxil-merge: error: {error}", file=sys.stderr)
        return 2
    with contextlib.nullcontext() if passed else commands_paused(_write_line):
        _write_line("\n".join(lines))
    return 0 if passed else 1


def _write_line(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dxil-merge",
        description="Join the results of a run's shards. Exit with 1 if a test failed, is missing or ran twice.",
    )
    add = parser.add_argument
    add("results", nargs="+", metavar="RESULTS", help="a file of pytest --lit-results, or a folder of such *.json")
    add("--junitxml", "--junit-xml", metavar="FILE", help="write one JUnit report")
    add("--lit-timings", metavar="FILE", help="write the timings that balance the next run's shards")
    for option in features.flags_of("dxil-merge"):
        add(option.name, help=option.help, **option.arguments)
    add("--dxc-source", metavar="DIR", help="measure coverage against this DXC checkout (default: HLSL_SRC_DIR)")
    add("-v", "--verbose", action="store_true", help="show every failure, and do not cut long lists")
    return parser


def _merge(args: argparse.Namespace) -> tuple[list[str], bool]:
    files = [(path, stored.read_results(path)) for given in args.results for path in _files_at(given)]
    files.sort(key=lambda file: file[1].shard.number)
    tests = sorted((test for _, results in files for test in results.tests), key=lambda test: test.name)
    faults = faults_of(files)
    failed = [test for test in tests if test.verdict.is_failure]
    lines = Causes(failed, shows_all=args.verbose).lines("-v")
    summaries = [summary for name in features.FEATURES if (summary := _summary_of(name, files, args))]
    for summary in summaries:
        lines += [f"{summary.title}:", *(f"  {line}".rstrip() for line in summary.lines)]
    lines += tally(tests, args.verbose)
    for _, results in files:
        seconds = sum(test.seconds for test in results.tests)
        lines.append(f"shard {results.shard}: {_counts(results.tests)} in {seconds:.2f}s")
    lines += [f"error: {fault}" for fault in faults]
    if warning := all_skipped_warning(sum(test.outcome == "skipped" for test in tests), len(tests)):
        lines.append(warning)
    if warning := write_step_summary(failed, faults):
        lines.append(warning)
    if args.junitxml:
        stored.write_report(args.junitxml, to_junit(tests, faults))
    if args.lit_timings:
        # A whole run drops the times of tests that are gone.
        earlier = stored.read_timings(args.lit_timings)
        stored.write_timings(args.lit_timings, earlier if faults else {}, tests)
    passed = not (failed or faults or any(summary.fails for summary in summaries))
    return [*lines, f"{_counts(tests)}; the run is not complete" if faults else _counts(tests)], passed


def _files_at(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    if found := sorted(glob.glob(os.path.join(glob.escape(path), "**", "*.json"), recursive=True)):
        return found
    raise InputError("there is no *.json in this folder", path)


def _counts(tests: Sequence[Result]) -> str:
    counts = Counter(test.outcome for test in tests)
    words = [f"{counts[word]} {word}" for word in ("failed", "passed", "skipped", "xfailed") if counts[word]]
    return ", ".join(words) or "no tests"


def _summary_of(
    name: str, files: Sequence[tuple[str, stored.ShardResults]], args: argparse.Namespace
) -> Summary | None:
    """Return what a feature says of the notes that the shards stored."""
    key, flags = features.stored_as(name), features.options_of(name)
    found = [(path, test) for path, results in files for test in results.tests if key in test.notes]
    if not (key and found):
        if any(getattr(args, flag.key, None) for flag in flags):
            raise InputError(f"the results hold no {key}: run the shards with {flags[0].name}")
        return None

    def get(option: str) -> Any:
        return getattr(args, option, None)

    feature, notes = load(name)(Settings(get, get, args.verbose, "dxil-merge")), {}
    for path, test in found:
        try:
            notes[test.name] = feature.from_json(test.notes[key])
        except InputError as error:
            raise InputError(f"the {key} note of {one_line(test.name)}: {error}", path) from None
    if summary := feature.summarize(notes):
        for path, text in summary.pages.items():
            stored.write_report(path, text.encode(errors="replace"))
    return summary
