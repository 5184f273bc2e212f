import pyarrow as pa
import pytest
from support import arrow, contract_of

from lakelogic_dagster import DataProcessor

BATCHES, ROWS = 12, 100_000


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_rows_are_written_while_the_source_is_still_being_read(engine, tmp_path):
    files_seen, held = [], []

    def batches():
        for number in range(BATCHES):
            files_seen.append(len(list(tmp_path.rglob("*.parquet"))))
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch({"id": pa.arange(number * ROWS, (number + 1) * ROWS)})

    source = pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches())
    sample = DataProcessor(contract_of({"id": "integer"}, {"r": "id % 1000 <> 0"}), engine)
    sample.run(source, materialize=True)
    assert sample.last_report["counts"]["quarantined"] == BATCHES * ROWS // 1000
    assert files_seen[BATCHES // 2] > 0
    # A run that held its input would have twice as much in the second half.
    assert max(held[BATCHES // 2 :]) - held[0] < 1.3 * (max(held[: BATCHES // 2]) - held[0])


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_steps_and_dataset_rules_see_rows_from_every_piece(engine):
    source = pa.table({"id": pa.concat_arrays([pa.arange(0, 600_000), pa.array([0])])})
    sample = DataProcessor(
        contract_of(
            sql="SELECT id, count(*) OVER () AS n FROM source",
            quality={"dataset_rules": [{"unique": "id"}, {"name": "all", "sql": "min(n) = count(*)"}]},
        ),
        engine,
    )
    sample.run(source, materialize=True)
    assert [rule["value"] for rule in sample.last_report["dataset_rules"]] == [1, True]


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_rows_keep_their_order_and_their_own_values_across_many_batches(engine):
    """Long lists of constants are what DuckDB would turn into a join."""
    count = 200_000
    source = pa.table({"id": pa.arange(0, count).cast(pa.string())})
    sql = "SELECT id, list_contains([1, 3, 5, 7, 9, 11, 13], id % 16) AS odd, md5(id) AS digest FROM source"
    good = arrow(DataProcessor(contract_of({"id": "integer"}, sql=sql), engine).run(source).good)
    assert good["id"].to_pylist() == list(range(count))
    assert good["odd"].to_pylist() == [n % 2 == 1 and n % 16 != 15 for n in range(count)]
