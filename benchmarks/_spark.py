"""Spark on this machine's cores, on loopback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from knockon.engine.threads import usable_cores


@contextmanager
def spark_session() -> Iterator[SparkSession]:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "6g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": usable_cores(),
        "spark.log.level": "ERROR",
    }
    with SparkSession.builder.master(f"local[{usable_cores()}]").config(map=settings).getOrCreate() as spark:
        yield spark
