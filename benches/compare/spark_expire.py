"""For spark-submit: runs one statement, and prints how long it took once the session was up."""

import sys
import time

from pyspark.sql import SparkSession

if __name__ == "__main__":
    spark = SparkSession.builder.getOrCreate()
    start = time.perf_counter()
    spark.sql(sys.argv[1]).collect()
    print(time.perf_counter() - start)
