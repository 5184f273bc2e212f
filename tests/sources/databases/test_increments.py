import pytest
from support import column, contract_of, published, quarantined, table

from lakelogic_dagster import DataProcessor, SourceError
from lakelogic_dagster.sources.databases import extract
from lakelogic_dagster.sources.databases.source import _Query

FIELDS = {"id": "integer!", "changed at": "timestamp"}


@pytest.fixture
def items(database):
    database.execute('CREATE TABLE items (id bigint, "changed at" timestamp, price numeric(9, 2), day date)')

    def add(*rows):
        values = (f"({number}, '2024-03-{at}:00:00', 1.5, '2024-03-{at[:2]}')" for number, at in rows)
        database.execute(f"INSERT INTO items VALUES {', '.join(values)}")

    return add


@pytest.fixture
def fetched(monkeypatch):
    """The rows that the database sent, for each query."""
    counts, write = [], extract.write

    def counting(result, file):
        write(result, file)
        counts.append(extract.pq.read_metadata(file).num_rows)

    monkeypatch.setattr(extract, "write", counting)
    return counts


def incremental(database, field="changed at", source=None, **keys):
    source = {**(source or database.source()), "load_mode": "incremental", "watermark_field": field}
    return DataProcessor(contract_of(FIELDS, source=source, **keys))


@pytest.mark.parametrize("field", ["changed at", "day", "id"])
def test_a_watermark_fetches_only_recent_rows_and_takes_each_once(database, items, fetched, field):
    processor = incremental(database, field)
    items((10, "01 09"), (20, "09 09"), ("NULL", "09 09"))
    processor.run_source(materialize=True)
    items((20, "09 09"), (30, "10 09"))
    database.execute("INSERT INTO items VALUES (40, NULL, 1.25, NULL)")
    processor.run_source(materialize=True)
    assert "no new input" in processor.run_source(materialize=True).summary()
    assert (published("id"), quarantined("id")) == ([10, 20, 20, 30, 40], [None])
    # The last is of the watermark's column alone.
    assert fetched[:3] == [3, 5, 6]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["append", "merge", "scd2"])
@pytest.mark.parametrize("field", ["changed at", "day"])
def test_a_row_behind_the_watermark_is_taken_once_though_others_left(database, items, strategy, field):
    keys = {} if strategy == "append" else {"primary_key": "id"}
    processor = incremental(database, field, materialization={"strategy": strategy}, **keys)
    items((1, "01 09"), (2, "02 09"), (3, "03 09"), ("NULL", "03 09"), (4, "09 09"))
    processor.run_source(materialize=True)
    database.execute("DELETE FROM items WHERE id IN (1, 2)")
    items((2, "10 09"), (5, "03 09"), (6, "04 09"))
    processor.run_source(materialize=True)
    assert "no new input" in processor.run_source(materialize=True).summary()
    assert published("id") == [1, 2, *([] if strategy == "merge" else [2]), 3, 4, 5, 6]
    assert quarantined("id") == [None]


@pytest.mark.parametrize("query", [1, 2, 3])
def test_a_row_that_is_committed_between_two_queries_is_taken_once(sqlite, monkeypatch, query):
    sqlite.execute("CREATE TABLE items (id); INSERT INTO items VALUES (10), (20), (30)")
    processor, asked = incremental(sqlite, "id"), []
    processor.run_source(materialize=True)
    sqlite.execute("INSERT INTO items VALUES (50)")
    if query == 3:
        sqlite.execute("INSERT INTO items VALUES (5)")
    extract_to = _Query.extract_to

    def then_commit(self, file):
        extract_to(self, file)
        asked.append(file)
        if len(asked) == query:
            sqlite.execute("INSERT INTO items VALUES (15), (40), (60)")

    monkeypatch.setattr(_Query, "extract_to", then_commit)
    for _ in range(3):
        processor.run_source(materialize=True)
    assert published("id") == [*([5] if query == 3 else []), 10, 15, 20, 30, 40, 50, 60]


@pytest.mark.parametrize(("lookback", "price"), [(None, 2.5), ("0s", 1.5)])
def test_an_update_is_seen_for_an_hour_by_default(database, items, lookback, price):
    processor = incremental(database, source={**database.source(), "lookback": lookback}, primary_key="id")
    items((1, "09 07"), (2, "09 08"), (3, "09 09"))
    processor.run_source(materialize=True)
    database.execute("UPDATE items SET price = 2.5 WHERE id < 3")
    processor.run_source(materialize=True)
    assert {row["id"]: float(row["price"]) for row in table()} == {1: 1.5, 2: price, 3: 1.5}


def test_a_malformed_row_behind_the_watermark_is_not_late_on_every_run(sqlite):
    sqlite.execute(
        "CREATE TABLE items (id, name); INSERT INTO items VALUES (1, CAST(x'ff' AS TEXT)), (5, 'a')"
    )
    processor = incremental(sqlite, "id")
    processor.run_source(materialize=True)
    assert "no new input" in processor.run_source(materialize=True).summary()
    sqlite.execute("INSERT INTO items VALUES (1, 'b')")
    processor.run_source(materialize=True)
    assert (published("id"), quarantined("id")) == ([1, 5], [None])


def test_a_merge_follows_changes_that_leave_the_watermark_as_it_is(database, items, monkeypatch):
    monkeypatch.setenv("LEAST", "0")
    query = database.source(query="SELECT * FROM items WHERE id > CAST(${LEAST} AS integer) -- all")
    processor = incremental(database, source=query, primary_key="id")
    items((1, "09 09"), (2, "09 09"))
    processor.run_source(materialize=True)
    for price in (2.5, 1.5):
        database.execute(f"UPDATE items SET price = {price} WHERE id = 1")
        processor.run_source(materialize=True)
        assert processor.last_report["counts"]["source"] == 1
        assert {row["id"]: float(row["price"]) for row in table()} == {1: price, 2: 1.5}


@pytest.mark.parametrize("field", ["changed at", "day"])
def test_a_partition_fetches_only_its_slice(database, items, fetched, field):
    partition = {"field": field, "start_date": "2024-03-01", "timezone": "Asia/Tokyo"}
    processor = DataProcessor(contract_of(FIELDS, source={**database.source(), "partition": partition}))
    items((1, "01 09"), (2, "05 14"), (3, "05 15"), (4, "09 09"))
    good, _ = processor.run_source(partition="2024-03-05")
    assert column(good, "id") == ([2, 3] if field == "day" else [2])
    assert fetched[0] <= 2


def test_a_sample_fetches_no_more(database, items, fetched):
    items((1, "01 09"), (2, "05 14"), (3, "05 15"))
    DataProcessor(contract_of(FIELDS, source=database.source())).run_source(sample=2)
    assert fetched == [2]


def test_a_watermark_that_is_not_there_is_named(sqlite):
    sqlite.execute("CREATE TABLE items (id, changed); INSERT INTO items VALUES (1, 1)")
    with pytest.raises(SourceError, match="Did you mean 'changed'"):
        incremental(sqlite, "change").run_source(materialize=True)
