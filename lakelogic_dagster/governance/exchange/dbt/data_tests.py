"""Which translation a test gets, by its name."""

from collections.abc import Callable, Mapping
from typing import Any

from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.dbt import dbt_expectations, dbt_utils, elementary, package_rules
from lakelogic_dagster.governance.exchange.dbt.generic_tests import GENERIC, carry_generic_test
from lakelogic_dagster.governance.exchange.dbt.package_rules import OnBatch, OnRows
from lakelogic_dagster.governance.exchange.dbt.written_test import WrittenTest, name_of_test
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried

_PACKAGES: Mapping[str, Mapping[str, Callable[[WrittenTest], OnRows | OnBatch | None]]] = {
    "dbt_utils": dbt_utils.TESTS,
    "dbt_expectations": dbt_expectations.TESTS,
    "elementary": elementary.TESTS,
}
_AS_GENERIC = {
    **{name: name for name in GENERIC},
    "dbt_utils.not_null_where": "not_null",
    "dbt_utils.unique_where": "unique",
    "dbt_expectations.expect_column_values_to_not_be_null": "not_null",
    "dbt_expectations.expect_column_values_to_be_unique": "unique",
    "dbt_expectations.expect_column_values_to_be_in_set": "accepted_values",
}


def carry_test(
    builder: ContractBuilder, written: Any, column: str | None, origin: str, of_elementary: Mapping[str, Any]
) -> None:
    """`of_elementary` is what the table's config says for all of Elementary's tests."""
    kind = name_of_test(written)
    package, _, name = kind.lower().partition(".")
    translate = _PACKAGES.get(package, {}).get(name := name.removeprefix("expect_"))
    if not (translate or kind in _AS_GENERIC):
        raise NotCarried("it is a macro, which only dbt can run")
    test = WrittenTest(builder, written, column, origin)
    if package == "elementary":
        test.given = Entries({**of_elementary, **test.given.rest()})
    if not translate:
        test.given.drop("quote_values")
        carry_generic_test(test, _AS_GENERIC[kind])
    elif check := translate(test):
        short = (
            name.removeprefix("column_")
            .removeprefix("values_to_")
            .replace("_to_be_", "_")
            .removeprefix("be_")
        )
        package_rules.add(test, check, "_".join(filter(None, [test.own_column, short])))
