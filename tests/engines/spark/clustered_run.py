"""Run by `test_clusters` in a process of its own: `clustered_run.py URL`, in a folder with `orders.yaml`.

Every task that Python runs fails once, after it has put out all its rows.
"""

import json
import sys
import uuid
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import SparkSession

from lakelogic_dagster import DataProcessor, SourceError
from lakelogic_dagster.engines.spark import reading

ATTEMPTS = Path("attempts").absolute()


def failing_once(on_executors):
    def patched(frame, task, columns):
        def flaky(batches):
            yield from task(batches)
            if TaskContext.get().attemptNumber() == 0:
                (ATTEMPTS / uuid.uuid4().hex).write_text(str(Path.cwd()))
                raise RuntimeError("the first attempt fails")

        return on_executors(frame, flaky, columns)

    return patched


def main(url):
    builder = SparkSession.builder
    if url.startswith("sc:"):
        spark = builder.remote(url).getOrCreate()
    else:
        wait_for_both = {"spark.cores.max": 2, "spark.scheduler.minRegisteredResourcesRatio": 1}
        spark = builder.master(url).config(map=wait_for_both).getOrCreate()
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    ATTEMPTS.mkdir()
    reading.on_executors = failing_once(reading.on_executors)

    processor = DataProcessor("orders.yaml", "spark", lake="spark_lake")
    published = processor.run_source(materialize=True)
    found = {"counts": processor.last_report["counts"], "loaded": published.good.count()}

    streamed = DataProcessor("orders.yaml", "spark", lake="other_lake")
    streamed.run_source("regular.csv", materialize=True)
    found["regular"] = streamed.last_report["counts"]
    try:
        streamed.run_source("broken.parquet", materialize=True)
    except SourceError as error:
        found["broken"] = Path(str(error).partition(": cannot be read")[0]).name

    # Each evaluation of this frame has other values.
    drawn = spark.range(0, 30_000, 1, 3).selectExpr("id", "reflect('java.lang.Math', 'random') AS x")
    rules = {"row_rules": [{"name": "low", "sql": "x < 0.5"}]}
    good, bad = DataProcessor({"version": "1", "dataset": "drawn", "quality": rules}).run(drawn)
    found["ids"] = sorted(row.id for row in good.select("id").union(bad.select("id")).collect())
    found["misplaced"] = (
        good.where("x >= 0.5").count() + bad.where("x < 0.5 OR _lakelogic_row <> id + 1").count()
    )
    found["sent"] = DataProcessor({"version": "1", "dataset": "sent"}, "spark").run([{"n": 1}]).good.first().n
    found["views"] = spark.sql("SHOW VIEWS IN global_temp").count()
    Path("found.json").write_text(json.dumps(found))
    spark.stop()


main(sys.argv[1])
