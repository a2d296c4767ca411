"""One local Spark session with Iceberg's runtime."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rig.paths import installed


@contextmanager
def session(warehouse: Path) -> Iterator[Any]:
    """The catalog `local` holds the file-system tables at `warehouse`/namespace/table."""
    from pyspark.sql import SparkSession  # Slow to import.

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.master": "local[2]",
        "spark.driver.extraClassPath": installed("spark/iceberg-spark-runtime-4.1_2.13.jar"),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "ERROR",
        "spark.sql.catalog.local": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.local.cache-enabled": "false",
        "spark.sql.catalog.local.type": "hadoop",
        "spark.sql.catalog.local.warehouse": warehouse,
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": 2,
        "spark.sql.warehouse.dir": warehouse,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.config(map={k: str(v) for k, v in settings.items()}).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()
