import runpy
from pathlib import Path

import dagster as dg
from support import quarantined, table
from support.manual import follow_tutorial


def materialize_all(arguments):
    """What the button does in the UI that `dg dev -f FILE` serves."""
    assert arguments[:2] == ["dev", "-f"]
    defs = runpy.run_path(arguments[2])["defs"]
    with dg.DagsterInstance.ephemeral() as instance:
        result = defs.resolve_implicit_global_asset_job_def().execute_in_process(instance=instance)

    metadata = result.asset_materializations_for_node("orders")[0].metadata
    assert (metadata["source_rows"].value, metadata["quarantined_rows"].value) == (4, 2)
    failed = {
        check.check_name: check.severity for check in result.get_asset_check_evaluations() if not check.passed
    }
    assert failed == dict.fromkeys(["amount_range", "known_status"], dg.AssetCheckSeverity.WARN)


def test_the_tutorial_works_as_written_from_an_empty_folder():
    assert not list(Path().iterdir())

    follow_tutorial(materialize_all)

    assert quarantined("order_id", "orders") == [7, 9]
    states = {row["order_id"]: row["quarantine_state"] for row in table("orders_quarantine")}
    assert (states[3], states[5]) == ("released", "discarded")
