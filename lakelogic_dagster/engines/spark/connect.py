"""Spark Connect. This is the only place that touches private parts of PySpark, and a test guards them."""

from typing import Any, cast

from pyspark.sql import DataFrame, SparkSession


def is_connect(session: SparkSession) -> bool:
    return ".connect." in type(session).__module__


def in_session_of(frame: DataFrame, checkpoint: Any) -> DataFrame:
    """PySpark 4.3's Connect client ties a checkpoint to the active session, not to the one that holds it."""
    if is_connect(frame.sparkSession) and checkpoint.sparkSession is not frame.sparkSession:
        checkpoint._session = checkpoint._plan._spark_session = frame.sparkSession
    return cast(DataFrame, checkpoint)
