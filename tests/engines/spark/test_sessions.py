"""Which session Spark runs in, and how it is left."""

import datetime
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import QUICK_JVM, column, contract_of, published, require_java, rows, write
from support.orchestration import definitions, launch

from lakelogic_dagster import DataProcessor, LakeLogicError

ORDERS = contract_of({"id": "integer!"}, source={"type": "landing", "path": "orders.csv"})
UNUSUAL = {
    "spark.sql.session.timeZone": "Pacific/Apia",
    "spark.sql.ansi.enabled": "false",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.parser.escapedStringLiterals": "true",
    "spark.sql.caseSensitive": "true",
    "spark.sql.legacy.timeParserPolicy": "LEGACY",
}

pytestmark = pytest.mark.slow


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env={**os.environ, **environment}
    )


@pytest.fixture
def unusual(spark):
    before = spark.conf.getAll
    for key, value in UNUSUAL.items():
        spark.conf.set(key, value)
    yield spark
    for key in UNUSUAL:
        spark.conf.set(key, before[key]) if key in before else spark.conf.unset(key)


def test_the_sessions_settings_change_nothing_and_are_not_changed(unusual):
    def state():
        views = [view.name for view in unusual.catalog.listTables("global_temp")]
        return (
            unusual.conf.getAll,
            views,
            type(unusual).getActiveSession(),
            cached.is_cached,
            cached.storageLevel,
        )

    cached = unusual.range(3).cache()
    before = state()
    write("seen.csv", "seen,code\n2011-12-30 12:00:00,7\n2011-12-30 12:00:00,d\n")
    processor = DataProcessor(contract_of({"seen": "timestamp"}, {"digit": r"code RLIKE '^\d$'"}), "spark")
    for result in (processor.run("seen.csv"), processor.run("seen.csv", materialize=True)):
        assert rows(result.good) == [{"seen": datetime.datetime(2011, 12, 30, 12), "code": "7"}]
        assert result.good.sparkSession is unusual
    assert column(DataProcessor(contract_of()).run(cached).good, "id") == [0, 1, 2]
    assert state() == before
    cached.unpersist()


def test_a_local_session_starts_by_itself():
    require_java()
    write("orders.csv", "id\n1\nx\n")
    write("orders.yaml", ORDERS)
    done = python(
        "from lakelogic_dagster import DataProcessor\n"
        "good, bad = DataProcessor('orders.yaml', 'spark').run_source()\n"
        "print(good.count(), bad.count())",
        SPARK_SUBMIT_OPTS=QUICK_JVM,
    )
    assert done.stdout == "1 1\n"
    assert "Traceback" not in done.stderr and "ERROR" not in done.stderr


def test_a_jvm_that_has_died_is_named():
    require_java()
    write("orders.csv", "id\n1\n")
    write("orders.yaml", ORDERS)
    done = python(
        "from pyspark import SparkContext\n"
        "from lakelogic_dagster import DataProcessor, LakeLogicError\n"
        "earlier = DataProcessor('orders.yaml', 'spark')\n"
        "earlier.run_source()\n"
        "SparkContext._gateway.proc.kill(), SparkContext._gateway.proc.wait()\n"
        "for processor in (earlier, DataProcessor('orders.yaml', 'spark')):\n"
        "    try: processor.run_source(materialize=True)\n"
        "    except LakeLogicError as error: print(error)",
        SPARK_SUBMIT_OPTS=QUICK_JVM,
    )
    assert [line.partition(",")[0] for line in done.stdout.splitlines()] == ["Spark's JVM has ended"] * 2


@pytest.mark.parametrize(
    ("prelude", "advice"),
    [
        ("", "Install Java 17"),
        ("import pyspark; pyspark.__version__ = '3.5.2'", "this is PySpark 3.5.2"),
        ("sys.modules['pyspark'] = None", "pip install '.[spark]'"),
    ],
)
def test_what_is_missing_is_said_in_one_line(prelude, advice):
    write("orders.csv", "id\n1\n")
    write("orders.yaml", ORDERS)
    done = python(
        f"import sys\n{prelude}\nfrom lakelogic_dagster.cli import main\n"
        "sys.argv[1:] = 'run --contract orders.yaml --engine spark'.split()\nmain()",
        JAVA_HOME=str(Path("no-java").absolute()),
        COLUMNS="200",
    )
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert advice in line


def test_dagster_asks_its_resource_for_a_session_only_when_spark_has_work(spark, monkeypatch):
    from dagster_pyspark import LazyPySparkResource

    asked = []
    monkeypatch.setattr(LazyPySparkResource, "spark_session", property(lambda _: asked.append(1) or spark))
    resource = LazyPySparkResource(spark_config={})
    write("contracts/orders.csv", "id\n1\n")
    assert launch(definitions(ORDERS, engine="polars", spark=resource)).result.success
    on_spark = definitions(ORDERS, engine="spark", spark=resource)
    assert launch(on_spark).result.success
    assert not asked
    write("contracts/orders.csv", "id\n1\n2\n")
    assert launch(on_spark).result.success
    assert (asked, published("id")) == ([1], [1, 2])


@pytest.mark.parametrize("kind", ["PySparkResource", "LazyPySparkResource"])
def test_either_dagster_resource_gives_the_session(spark, kind):
    import dagster_pyspark

    write("contracts/orders.csv", "id\n1\n")
    resource = getattr(dagster_pyspark, kind)(spark_config={})
    assert launch(definitions(ORDERS, engine="spark", spark=resource)).result.success
    assert published("id") == [1]


@pytest.mark.parametrize("task", ["write_fused", "write_files"])
def test_executors_that_cannot_write_publish_nothing(spark, monkeypatch, task):
    from lakelogic_dagster.engines.spark import tasks

    writer, elsewhere = getattr(tasks, task), Path("another-machine").absolute()
    elsewhere.mkdir()
    monkeypatch.setattr(
        tasks, task, lambda *given: writer(*(elsewhere if isinstance(one, Path) else one for one in given))
    )
    with pytest.raises(LakeLogicError, match="must see this folder under the same path"):
        DataProcessor(contract_of({"id": "integer!"}), "spark").run(
            [{"id": 1}, {"id": None}], materialize=True
        )
    assert published("id") == []
