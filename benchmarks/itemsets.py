"""`frequent_itemsets` against pyfim and rusket."""

import csv
import multiprocessing
from collections.abc import Callable, Iterator, Sized
from statistics import geometric_mean

import fim
import numpy as np
import pyarrow as pa
import rusket

import knockon
from benchmarks._baskets import as_lists, as_matrix, event_baskets
from benchmarks._harness import TEST_DATA, best_seconds, print_table
from knockon.miner.simulate import Fleet, paper_table, simulate

PEER_TIMEOUT_S = 4


def inputs() -> Iterator[tuple[str, pa.Array, int]]:
    with (TEST_DATA / "itemsets/expected.tsv").open() as file:
        for case in csv.DictReader(file, delimiter="\t"):
            baskets = knockon.read_baskets(TEST_DATA / "itemsets" / case["file"])
            yield case["file"].split(".")[0], baskets, int(case["min_count"])
    table = event_baskets(paper_table(50, 10, 20_000, seed=1))
    yield from (("paper's table, 50 × 10 × 20,000", table, count) for count in (1400, 700))
    # Storms and cron jobs start dozens of items together, whose subsets no miner could list.
    fleet = event_baskets(simulate(Fleet(hosts=1000, seed=1, storms=0, cron_per_host=0)).events)
    yield from (("fleet, 1,000 hosts", fleet, count) for count in (20, 5))


def fastest_peer(baskets: pa.Array, min_count: int, expected: int) -> tuple[float, str]:
    """Each peer gets the baskets ready in its own form. Slow ones are cut off."""
    lists, matrix, support = as_lists(baskets), as_matrix(baskets), (min_count - 0.5) / len(baskets)
    peers = {
        "pyfim eclat": lambda: fim.eclat(lists, supp=-min_count),
        "pyfim fpgrowth": lambda: fim.fpgrowth(lists, supp=-min_count),
        "rusket eclat": lambda: rusket.eclat(matrix, support),
        "rusket fpgrowth": lambda: rusket.fpgrowth(matrix, support),
    }
    return min((seconds_apart(peer, expected), name) for name, peer in peers.items())


def seconds_apart(peer: Callable[[], Sized], expected: int) -> float:
    def measure() -> None:
        # pyfim leaves out an item that is in every basket.
        assert expected - len(peer()) in (0, 1)
        seconds.value = best_seconds(peer, budget_s=0.7)

    seconds = multiprocessing.Value("d", np.inf)
    process = multiprocessing.get_context("fork").Process(target=measure)
    process.start()
    process.join(PEER_TIMEOUT_S)
    process.kill()
    process.join()
    return seconds.value


def against_peers() -> Iterator[tuple[object, ...]]:
    ratios = []
    for name, baskets, count in inputs():
        found = len(knockon.frequent_itemsets(baskets, count))
        ours = best_seconds(lambda: knockon.frequent_itemsets(baskets, count), budget_s=0.7)  # noqa: B023
        theirs, peer = fastest_peer(baskets, count, found)
        ratios.append(theirs / ours)
        yield name, count, found, ours * 1000, theirs * 1000, peer, f"{ratios[-1]:.1f}×"
    yield "geometric mean", "", "", "", "", "", f"{geometric_mean(ratios):.1f}×"


def main() -> None:
    header = ["input", "count", "itemsets", "knockon, ms", "fastest peer, ms", "which", "ratio"]
    print_table("Frequent itemsets", header, against_peers())


if __name__ == "__main__":
    main()
