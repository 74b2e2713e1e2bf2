"""`dxil-merge`: joins the results of a run's shards into one report."""

from __future__ import annotations

import argparse
import glob
import os
import sys
from collections import Counter
from collections.abc import Sequence

from pytest_dxil.errors import InputError
from pytest_dxil.features.shard import stored
from pytest_dxil.features.shard.merge import faults_of
from pytest_dxil.report.junit import to_junit
from pytest_dxil.report.result import Result
from pytest_dxil.report.tally import all_skipped_warning, one_line, tally


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        lines, passed = _merge(args)
    except InputError as error:
        print(f"dxil-merge: error: {error}", file=sys.stderr)
        return 2
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
    return 0 if passed else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dxil-merge",
        description="Join the results of a run's shards. Exit with 1 if a test failed, is missing or ran twice.",
    )
    add = parser.add_argument
    add("results", nargs="+", metavar="RESULTS", help="a file of pytest --lit-results, or a folder of such *.json")
    add("--junitxml", "--junit-xml", metavar="FILE", help="write one JUnit report")
    add("--lit-timings", metavar="FILE", help="write the timings that balance the next run's shards")
    add("--dxil-coverage-html", metavar="FILE", help="write the shards' --dxil-coverage as one page")
    add("--lit-compare-html", metavar="FILE", help="write the shards' --lit-compare as one page")
    add("--dxc-source", metavar="DIR", help="measure coverage against this DXC checkout (default: HLSL_SRC_DIR)")
    add("-v", "--verbose", action="store_true", help="do not cut long lists")
    return parser


def _merge(args: argparse.Namespace) -> tuple[list[str], bool]:
    files = [(path, stored.read_results(path)) for given in args.results for path in _files_at(given)]
    files.sort(key=lambda file: file[1].shard.number)
    tests = sorted((test for _, results in files for test in results.tests), key=lambda test: test.name)
    faults = faults_of(files)
    failed = [test for test in tests if test.verdict.is_failure]
    lines = [line for test in failed for line in (f"FAILED {one_line(test.name)}", test.text.rstrip("\n"), "")]
    lines += _coverage(files, args) + _comparison(files, args) + tally(tests, args.verbose)
    for _, results in files:
        seconds = sum(test.seconds for test in results.tests)
        lines.append(f"shard {results.shard}: {_counts(results.tests)} in {seconds:.2f}s")
    lines += [f"error: {fault}" for fault in faults]
    if warning := all_skipped_warning(sum(test.outcome == "skipped" for test in tests), len(tests)):
        lines.append(warning)
    if args.junitxml:
        stored.write_report(args.junitxml, to_junit(tests, faults))
    if args.lit_timings:
        # A whole run drops the times of tests that are gone.
        earlier = stored.read_timings(args.lit_timings)
        stored.write_timings(args.lit_timings, earlier if faults else {}, tests)
    return [*lines, f"{_counts(tests)}{'; the run is not complete' * bool(faults)}"], not (failed or faults)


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


def _coverage(files: Sequence[tuple[str, stored.ShardResults]], args: argparse.Namespace) -> list[str]:
    notes = {test.name: test.coverage for _, results in files for test in results.tests if test.coverage}
    if not notes:
        if args.dxil_coverage_html:
            raise InputError("the results hold no coverage: run the shards with --dxil-coverage")
        return []
    from pytest_dxil.features.coverage import summarize

    summary = summarize(notes.values(), args.dxc_source)
    if args.dxil_coverage_html:
        stored.write_report(args.dxil_coverage_html, summary.html().encode(errors="replace"))
    return ["DXIL coverage:", *(f"  {line}" for line in summary.lines(args.verbose))]


def _comparison(files: Sequence[tuple[str, stored.ShardResults]], args: argparse.Namespace) -> list[str]:
    if not any(test.comparison for _, results in files for test in results.tests):
        if args.lit_compare_html:
            raise InputError("the results hold no comparison: run the shards with --lit-compare")
        return []
    from pytest_dxil.features.compare.note import Note
    from pytest_dxil.features.compare.summary import Summary

    notes = {}
    for path, results in files:
        try:
            notes.update({test.name: Note.from_json(test.comparison) for test in results.tests if test.comparison})
        except InputError as error:
            raise InputError(error.cause, path) from None
    summary = Summary(notes)
    if args.lit_compare_html:
        stored.write_report(args.lit_compare_html, summary.html().encode(errors="replace"))
    return [f"{summary.title}:", *(f"  {line}".rstrip() for line in summary.lines(args.verbose))]
