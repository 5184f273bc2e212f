"""Finding or starting the user's Spark session."""

import contextlib
import os
import re
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from lakelogic_dagster.errors import LakeLogicError, first_line

ERRORS = (PySparkException, Py4JError)

_INSTALL_JAVA = "Install Java 17 or 21, and put it on the PATH or set JAVA_HOME."
# With one of these set, spark-submit or a Spark Connect server has decided where Spark runs.
_PLACED_BY = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE")
_LOCAL_SETTINGS = {
    "spark.app.name": "lakelogic",
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
}


def headline(error: BaseException) -> str:
    """The innermost cause, as Spark wraps it in reports of jobs and tasks."""
    causes = re.findall(r"^(?:Caused by)?: (?:\w+\.)+(\w+: .+)$", str(error), re.MULTILINE)
    return causes[-1].rstrip(".") if causes else first_line(error)


@contextlib.contextmanager
def without_pandas_warning() -> Iterator[None]:
    """PySpark warns about pandas 3 on paths that pass only Arrow data."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        yield


@contextlib.contextmanager
def while_alive() -> Iterator[None]:
    """Of a JVM that has ended, Py4J says only that a connection was refused or an answer was empty."""
    try:
        yield
    except (ConnectionError, Py4JError):
        if not _has_ended():
            raise
        raise LakeLogicError(
            "Spark's JVM has ended, most likely killed for lack of memory. Check spark.driver.memory against "
            "the machine's, and run again in a new process."
        ) from None


def _has_ended() -> bool:
    try:
        return not SparkSession.active().version
    except PySparkException:
        return False
    except (ConnectionError, Py4JError):
        return True


def active_or_local() -> SparkSession:
    with contextlib.suppress(PySparkException):
        return SparkSession.active()
    if any(name in os.environ for name in _PLACED_BY):
        return started(SparkSession.builder.getOrCreate)
    return started(SparkSession.builder.config(map=dict(_LOCAL_SETTINGS)).getOrCreate)


def started(start: Callable[[], SparkSession]) -> SparkSession:
    """The session that `start` gives, or one line on why there is none."""
    if not any(name in os.environ for name in _PLACED_BY) and not _has_java():
        raise LakeLogicError(f"the engine 'spark' needs Java, and none was found. {_INSTALL_JAVA}")
    try:
        with without_pandas_warning():
            return start()
    except ERRORS as error:
        advice = _INSTALL_JAVA if "JAVA_GATEWAY_EXITED" in str(error) else "Check its settings."
        raise LakeLogicError(f"Spark did not start: {headline(error)}. {advice}") from None


def _has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=Path(home, "bin") if home else None) is not None
