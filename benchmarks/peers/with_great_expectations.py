"""Great Expectations, on pandas, only reports: it counts each rule's failures and writes no rows."""

from pathlib import Path

import great_expectations as gx
import great_expectations.expectations as e
import pandas as pd

from benchmarks.data.order_rules import ORDER_ID, STATUSES

REQUIRED = ("order_id", "customer_id", "status", "amount", "ordered_on")
TIMES = ["ordered_on", "shipped_at"]


def prepare(folder: Path, source: str):
    context = gx.get_context(mode="ephemeral")
    asset = context.data_sources.add_pandas("pandas").add_dataframe_asset("orders")
    batches = asset.add_batch_definition_whole_dataframe("all")
    expectations = [
        *(e.ExpectColumnValuesToNotBeNull(column=name) for name in REQUIRED),
        e.ExpectColumnValuesToMatchRegex(column="order_id", regex=ORDER_ID),
        e.ExpectColumnValuesToMatchRegex(column="email", regex="@"),
        e.ExpectColumnValuesToBeBetween(column="quantity", min_value=1, max_value=100),
        e.ExpectColumnValuesToBeBetween(column="amount", min_value=0, max_value=10_000),
        e.ExpectColumnValuesToBeInSet(column="status", value_set=STATUSES),
        e.ExpectColumnValueLengthsToEqual(column="country", value=2),
        e.ExpectColumnPairValuesAToBeGreaterThanB(
            column_A="shipped_at",
            column_B="ordered_on",
            or_equal=True,
            ignore_row_if="either_value_is_missing",
        ),
    ]
    suite = gx.ExpectationSuite("orders", expectations=expectations)

    def work():
        if source.endswith(".csv"):
            rows = pd.read_csv(source, parse_dates=TIMES, engine="pyarrow")
        else:
            rows = pd.read_parquet(source, to_pandas_kwargs={"date_as_object": False})
        results = batches.get_batch({"dataframe": rows}).validate(suite).results
        # Each bad row breaks one rule.
        bad = sum(one.result["unexpected_count"] for one in results)
        return {"good": len(rows) - bad, "bad": bad, "version": gx.__version__}

    return work
