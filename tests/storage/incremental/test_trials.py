import json
from pathlib import Path

import pytest
from support import column, contract_of, published, quarantined, write
from typer.testing import CliRunner

from lakelogic_dagster import DataProcessor, LakeLogicError
from lakelogic_dagster.cli.app import app

FIELDS = {"id": "integer!"}


def processor_of(engine="polars", **keys):
    return DataProcessor(contract_of(FIELDS, source={"path": "in"}, **keys), engine)


def lake():
    return {path: path.is_file() and path.read_bytes() for path in Path("lake").rglob("*")}


def run(*words):
    return CliRunner().invoke(app, ["run", "--contract", "c.yaml", *words], catch_exceptions=False)


def test_a_sample_is_the_first_records_and_opens_no_later_file():
    write("in/a.csv", "id\n1\n2,3\n"), write("in/b.csv", "id\n4\n5\n"), write("in/c.parquet", "broken")
    processor = processor_of()
    result = processor.run_source(sample=3)
    assert (column(result.good, "id"), column(result.bad, "_lakelogic_row")) == ([1, 4], [2])
    assert result.summary().startswith("sample [sample of 3]: 3 source")
    with pytest.raises(LakeLogicError, match="is not published"):
        processor.materialize()
    assert processor.run_source(sample=3, dry_run=True).summary().startswith("sample [sample of 3]: 3 source")


@pytest.mark.parametrize("options", [{"materialize": True}, {"sample": 0}, {"sample": "9"}])
def test_a_sample_is_a_count_and_is_never_published(options):
    with pytest.raises(LakeLogicError, match="a sample is"):
        processor_of().run([{"id": 1}], **{"sample": 1, **options})


def test_a_dry_run_reports_what_the_run_after_it_does_and_writes_nothing():
    processor = processor_of(primary_key="id")
    write("in/a.csv", "id\n1\n")
    processor_of(primary_key="id").run_source(materialize=True)
    write("in/b.csv", "id,note\n1,new\n2,\nx,\n")
    before = lake()
    good, bad = processor.run_source(dry_run=True)
    trial = processor.last_report
    assert (lake(), column(good, "id"), column(bad, "id")) == (before, [1, 1, 2], [None])
    assert "add the column 'note' (string)" in trial["table_changes"]
    assert (trial["dry_run"], trial["published"]) == (True, False)
    real = processor_of(primary_key="id")
    real.run_source(materialize=True)
    assert all(trial[key] == real.last_report[key] for key in ("inputs", "counts", "write_counts", "gates"))


@pytest.mark.parametrize("table_format", ["delta", "duckdb"])
def test_a_dry_run_leaves_out_consumed_inputs(table_format):
    processor = processor_of(materialization={"format": table_format})
    write("in/a.csv", "id\n1\n2\n")
    assert "Would create" in processor.run_source(dry_run=True).summary()
    assert not Path("lake").exists()
    processor.run_source(materialize=True)
    assert "no new input" in processor.run_source(dry_run=True).summary()
    write("in/b.csv", "id\n3\n")
    assert (
        "b.csv, and skip 1 already loaded\n  Would add 1 row" in processor.run_source(dry_run=True).summary()
    )
    assert "Would replace 2 rows" in processor.run_source(dry_run=True, full_refresh=True).summary()


def test_a_dry_run_that_meets_a_gate_exits_1():
    write("c.yaml", contract_of(FIELDS, source={"path": "in"}, schema_policy={"evolution": "strict"}))
    write("in/a.csv", "id\n1\n")
    run("--materialize")
    write("in/b.csv", "id,note\n2,x\n")
    assert run("--sample", "9").exit_code == 0
    done = run("--materialize", "--dry-run")
    assert (done.exit_code, "does not allow the new column 'note'" in done.stdout) == (1, True)
    assert run("--materialize", "--full-refresh").exit_code == 0
    assert published("note") == ["x", None]


def test_the_command_line_runs_a_partition_or_a_range():
    partition = {"format": "%Y-%m", "start_date": "2024-01-01"}
    write("c.yaml", contract_of(FIELDS, source={"path": "in", "partition": partition}))
    write("in/2024-01/a.csv", "id\n1\nx\n"), write("in/2024-03/a.csv", "id\n3\n")
    assert "Add --partition" in run("--materialize").stderr
    assert "comes after" in run("--partition", "2024-03..2024-01").stderr
    assert run("--materialize", "--partition", "2024-01").stdout.startswith("sample [2024-01-01]: 2 source")
    reports = json.loads(run("--materialize", "--partition", "2024-01..2024-03", "--json").stdout)
    assert [report["counts"]["good"] for report in reports] == [1, 0, 1]
    assert (published("id"), quarantined("id")) == ([1, 3], [None])


def test_each_contract_of_a_folder_runs_the_partitions_that_it_has():
    for name, start in (("early", "2024-01-01"), ("late", "2024-02-01")):
        source = {"path": "in", "partition": {"format": "%Y-%m", "start_date": start}}
        write(f"{name}.yaml", contract_of(FIELDS, dataset=name, source=source))
    write("in/2024-01/a.csv", "id\n1\n"), write("in/2024-02/a.csv", "id\n2\n")
    words = ["run", "--contract", ".", "--materialize", "--partition"]
    assert CliRunner().invoke(app, [*words, "2024-01..2024-02"]).exit_code == 0
    assert (published("id", "early"), published("id", "late")) == ([1, 2], [2])
    assert "there is no partition" in CliRunner().invoke(app, [*words, "2023-01"]).stderr


def test_a_sample_of_a_spark_frame(spark):
    assert column(processor_of("spark").run(spark.range(1000), sample=2).good, "id") == [0, 1]
