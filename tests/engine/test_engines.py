"""One suite for both engines."""

import operator

import pytest

from knockon.core.errors import InputError
from knockon.engine import open_engine


@pytest.fixture(params=["threads", "dask"])
def engine(request):
    with open_engine(request.getfixturevalue("cluster") if request.param == "dask" else None) as engine:
        yield engine


def test_results_are_merged_in_the_order_of_the_partitions(engine):
    letters = engine.partitions("abcdefghijklmnopqrst").map(str.upper)
    assert letters.reduce(operator.mul, operator.add, 2) == "AABBCCDDEEFFGGHHIIJJKKLLMMNNOOPPQQRRSSTT"


def test_a_shuffle_gathers_the_matching_pieces_in_order(engine):
    numbers = engine.partitions([[1, 2, 3], [4, 5], [], [6]])
    by_remainder = numbers.shuffle(
        lambda part, count: [[n for n in part if n % count == rest] for rest in range(count)], list, 3, 3
    )
    assert list(by_remainder.stream(list)) == [[[3], [], [], [6]], [[1], [4], [], []], [[2], [5], [], []]]


def test_the_parts_of_one_partitions_work_cover_it_once(engine):
    word = engine.partitions(["other", "abcdefg"]).map(str.upper).only([1])
    assert list(word.in_parts(operator.getitem, 3)) == ["ADG", "BE", "CF"]


def test_a_large_argument_reaches_every_partition(engine):
    table = list(range(100_000))
    assert list(engine.partitions(range(5)).stream(lambda n, table: table[-n], table))[1:] == table[:-5:-1]


def test_results_of_a_large_argument_are_merged_in_order_too(engine):
    table = [str(number) for number in range(30_000)]
    merged = engine.partitions(range(17)).reduce(lambda n, table: [table[n]], operator.iadd, table)
    assert merged == table[:17]


def test_bad_input_on_a_worker_is_bad_input_for_the_user(engine):
    def read(name):
        raise InputError(f"{name}: line 3 has no time")

    with pytest.raises(InputError, match="line 3 has no time"):
        list(engine.partitions(["a.csv", "b.csv"]).map(read).stream(len))
