import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_dxil.errors import InputError
from pytest_dxil.features.shard.partition import Shard

NAMES = st.text(max_size=4)
SECONDS = st.one_of(st.floats(0, 1e9), st.integers(0, 5))


def shards(names, count, timings):
    return [Shard(number, count).select(names, timings) for number in range(1, count + 1)]


def longest_over_mean(timings, count):
    loads = [sum(timings[name] for name in shard) for shard in shards(timings, count, timings)]
    return max(loads) * count / sum(loads)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(NAMES, st.none() | SECONDS)), st.dictionaries(NAMES, SECONDS), st.integers(1, 12), st.randoms()
)
def test_shards_are_disjoint_and_complete_in_any_order(tests, stale, count, chance):
    names = [name for name, _ in tests]
    timings = [*(stale | {name: seconds for name, seconds in tests if seconds is not None}).items()]
    chosen = []
    for number in range(1, count + 1):
        chance.shuffle(names)
        chance.shuffle(timings)
        chosen += Shard(number, count).select(names, dict(timings))
    assert sorted(chosen) == sorted(set(names))


def test_without_timings_the_names_rotate_as_in_lit():
    assert shards("gfedcba", 3, {}) == [{"a", "d", "g"}, {"b", "e"}, {"c", "f"}]


@pytest.mark.parametrize("count", [2, 3, 8, 16])
@pytest.mark.parametrize("per_shard", [5, 12, 60])
def test_the_longest_shard_is_within_five_percent_of_the_mean(count, per_shard):
    chance = random.Random(count * per_shard)
    for draw in (lambda: chance.uniform(1, 2), lambda: chance.expovariate(1), lambda: chance.lognormvariate(0, 1.5)):
        timings = {f"t{index}": draw() for index in range(count * per_shard + 1)}
        unavoidable = max(timings.values()) * count / sum(timings.values())
        assert longest_over_mean(timings, count) <= max(1.05, unavoidable + 1e-4)


@pytest.mark.parametrize(("times", "count"), [([3, 3, 2, 2, 2], 2), ([5, 5, 4, 4, 3, 3, 3], 3)])
def test_times_that_defeat_longest_first_are_levelled(times, count):
    assert longest_over_mean({f"t{index}": time for index, time in enumerate(times)}, count) == 1


def test_a_new_test_counts_as_a_usual_one():
    timings = {"long": 4, "a": 1, "b": 1}
    assert shards([*timings, "new", "newer"], 2, timings) == [{"long"}, {"a", "b", "new", "newer"}]


def test_far_more_shards_than_tests_cost_nothing():
    assert Shard(999_999_999, 999_999_999).select("ab", {}) == set()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0/4", "numbered from 1 to 4"),
        ("5/4", "numbered from 1 to 4"),
        ("-1/4", "numbered from 1 to 4"),
        ("1/0", "at least 1"),
        *[(text, "expected K/N") for text in ("x", "", "1", "1/2/3", "1.0/2", "²/4", "1/" + "9" * 5000)],
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_shard_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Shard.parse(text)
