"""Checks that the results of some shards make up one whole run."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pytest_dxil.features.shard.stored import ShardResults
from pytest_dxil.report.text import counted, one_line

_NAMES_SHOWN = 20
_EXIT_CODES = {
    2: "was interrupted, or could not collect its tests",
    3: "had an internal error",
    5: "collected no tests",
}


def faults_of(files: Sequence[tuple[str, ShardResults]]) -> list[str]:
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
