"""`dxil-merge`: joins the results of a run's shards into one report, and checks that they make up one whole run."""

from __future__ import annotations

import argparse
import contextlib
import glob
import itertools
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pytest_dxil import features
from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Settings, Summary, load
from pytest_dxil.features.shard import stored
from pytest_dxil.features.shard.stored import ShardResults
from pytest_dxil.report.ci import commands_paused, to_junit, write_step_summary
from pytest_dxil.report.result import Result
from pytest_dxil.report.summary import Causes, all_skipped_warning, tally
from pytest_dxil.report.text import counted, one_line

_NAMES_SHOWN = 20
_EXIT_CODES = {
    2: "was interrupted, or could not collect its tests",
    3: "had an internal error",
    5: "collected no tests",
}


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
    faults = _faults_of(files)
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


def _faults_of(files: Sequence[tuple[str, ShardResults]]) -> list[str]:
    """Return what is wrong with the run, apart from failed tests. Each file comes with its path."""
    return [*_shard_faults(files), *_test_faults(files), *_exit_faults(files)]


def _shard_faults(files: Sequence[tuple[str, ShardResults]]) -> Iterator[str]:
    paths = defaultdict(list)
    for path, results in files:
        paths[results.shard].append(path)
    for shard, its_paths in paths.items():
        if len(its_paths) > 1:
            yield f"shard {shard} is given more than once: {', '.join(its_paths)}"
    count, *other_counts = sorted({shard.count for shard in paths})
    if other_counts:
        yield f"the shards are of different runs: {', '.join(map(str, paths))}"
    elif len(paths) < count:
        given = {shard.number for shard in paths}
        absent = (f"{number}/{count}" for number in range(1, count + 1) if number not in given)
        yield _listed("shard", "missing", absent, count - len(given))


def _test_faults(files: Sequence[tuple[str, ShardResults]]) -> Iterator[str]:
    ran_in = defaultdict(list)
    for _, results in files:
        for test in results.tests:
            ran_in[test.name].append(str(results.shard))
    collections = {frozenset(results.collected) for _, results in files}
    missing = sorted(frozenset().union(*collections) - ran_in.keys())
    repeated = [f"{name} (in {' and '.join(shards)})" for name, shards in sorted(ran_in.items()) if len(shards) > 1]
    if missing:
        yield _listed("test", "missing", missing, len(missing))
    if repeated:
        yield _listed("test", "ran twice", repeated, len(repeated))
    if (missing or repeated) and len(collections) > 1:
        sizes = ", ".join(f"{len(results.collected)} in {results.shard}" for _, results in files)
        yield f"the shards did not collect the same tests ({sizes}): give them the same checkout and arguments"
    elif missing and repeated and len({results.shard for _, results in files}) == len(files):
        yield "the shards divided the tests in different ways: give them the same timings file"
    if not ran_in:
        yield "no test ran"


def _exit_faults(files: Sequence[tuple[str, ShardResults]]) -> Iterator[str]:
    for path, results in files:
        code = results.exit_code
        if code and not (code == 1 and any(test.verdict.is_failure for test in results.tests)):
            yield f"{path}: shard {results.shard} {_EXIT_CODES.get(code, f'exited with {code}')}: see its log"


def _listed(noun: str, state: str, names: Iterable[str], count: int) -> str:
    lines = [f"{counted(count, noun)} {state}:", *map(one_line, itertools.islice(names, _NAMES_SHOWN))]
    if count > _NAMES_SHOWN:
        lines.append(f"and {count - _NAMES_SHOWN} more")
    return "\n  ".join(lines)
