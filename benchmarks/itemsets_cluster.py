"""Itemsets on Dask: two workers against one, against Spark's FPGrowth, and the traffic of 2 to 16 workers."""

import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import knockon
from benchmarks._baskets import as_lists, event_baskets
from benchmarks._harness import TEST_DATA, best_seconds, run_parts
from knockon.engine import open_engine
from knockon.engine.cluster import local_cluster
from knockon.miner.simulate import paper_table


def table_file(folder: str, slots: int) -> Path:
    path = Path(folder, f"{slots}.parquet")
    pq.write_table(paper_table(50, 10, slots, seed=1), path, row_group_size=100_000)
    return path


def two_workers(folder: str) -> Iterator[tuple[object, ...]]:
    warm_up, table = table_file(folder, 3000), table_file(folder, 600_000)
    seconds = []
    for workers in (1, 2):
        with local_cluster(workers) as cluster, open_engine(cluster.scheduler_address) as engine:
            knockon.frequent_itemsets(warm_up, min_support=0.05, cluster=engine)
            start = time.perf_counter()
            found = knockon.frequent_itemsets(table, min_support=0.015, max_size=3, cluster=engine)
            seconds.append(time.perf_counter() - start)
        yield workers, len(found), seconds[-1], f"{seconds[0] / seconds[-1]:.2f}×"


def against_spark(folder: str) -> Iterator[tuple[object, ...]]:
    """Both are started and warm. Spark holds the baskets cached; knockon sends them anew in each run."""
    from pyspark.ml.fpm import FPGrowth

    from benchmarks._spark import spark_session

    with (
        local_cluster(2) as cluster,
        open_engine(cluster.scheduler_address) as engine,
        spark_session() as spark,
    ):
        for name, baskets, count in (
            ("retail", knockon.read_baskets(TEST_DATA / "itemsets/retail.dat.gz"), 89),
            ("T10I4D100K", knockon.read_baskets(TEST_DATA / "itemsets/T10I4D100K.dat.gz"), 100),
            ("paper's table, 50 × 10 × 10,000", event_baskets(paper_table(50, 10, 10_000, seed=1)), 700),
        ):
            pq.write_table(pa.table({"items": as_lists(baskets)}), path := f"{folder}/{count}.parquet")
            frame = spark.read.parquet(path).repartition(2).cache()
            miner = FPGrowth(minSupport=(count - 0.5) / len(baskets))

            def ours(cluster: object = None, baskets: pa.Array = baskets, count: int = count) -> int:
                return len(knockon.frequent_itemsets(baskets, count, cluster=cluster))

            def theirs(miner: FPGrowth = miner, frame: object = frame) -> int:
                return miner.fit(frame).freqItemsets.count()

            assert theirs() == ours() == ours(engine)
            spark_s, dask_s, threads_s = map(best_seconds, (theirs, lambda: ours(engine), ours))
            yield name, spark_s, dask_s, f"{spark_s / dask_s:.0f}×", threads_s, f"{spark_s / threads_s:.0f}×"


def traffic(folder: str) -> Iterator[tuple[object, ...]]:
    table = table_file(folder, 50_000)
    for workers in (2, 4, 8, 16):
        with local_cluster(workers) as cluster, open_engine(cluster.scheduler_address) as engine:
            knockon.frequent_itemsets(table, min_support=0.05, cluster=engine)
            before = engine.client.run(worker_totals)
            sent, received = engine.traffic.sent, engine.traffic.received
            knockon.frequent_itemsets(table, min_support=0.03, cluster=engine)
            after = engine.client.run(worker_totals)
        cpu, shuffled = ([after[worker][at] - before[worker][at] for worker in after] for at in (0, 1))
        moved = engine.traffic.sent - sent, engine.traffic.received - received, sum(shuffled), max(shuffled)
        yield workers, *(count / 1e6 for count in moved), f"{min(cpu):.2f} to {max(cpu):.2f}"


def worker_totals(dask_worker: object) -> tuple[float, int]:
    return time.process_time(), dask_worker.transfer_outgoing_bytes_total


PARTS = {
    two_workers: ("Two workers against one", ["workers", "itemsets", "seconds", "speed-up"]),
    against_spark: ("Against Spark", ["input", "Spark, s", "on Dask, s", "ratio", "in process, s", "ratio"]),
    traffic: (
        "Traffic",
        [
            "workers",
            "MB to workers",
            "MB to client",
            "MB sent by workers",
            "by the busiest",
            "CPU s a worker",
        ],
    ),
}


if __name__ == "__main__":
    run_parts(PARTS)
