import json
import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
import yaml
from support import contract_of, published, quarantined, write
from support.orchestration import launch

from lakelogic_dagster import ContractProjectComponent

TYPE = "lakelogic_dagster.ContractProjectComponent"
PROJECT = """\
[project]
name = "shop"
version = "1"
[tool.dg]
directory_type = "project"
[tool.dg.project]
root_module = "shop"
"""
DEFINITIONS = """\
from pathlib import Path
import dagster as dg
defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""


@pytest.fixture
def run_dg(tmp_path):
    write("pyproject.toml", PROJECT)
    write("shop/definitions.py", DEFINITIONS)
    for package in ("shop", "shop/defs"):
        write(f"{package}/__init__.py", "")
    write("home/dg.toml", "[cli.telemetry]\nenabled = false\n")
    environment = {
        **os.environ,
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
        "DG_CLI_CONFIG": str(tmp_path / "home/dg.toml"),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])]),
    }

    def run(*arguments):
        command = [Path(sys.executable).with_name("dg"), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.slow
def test_dg_lists_scaffolds_checks_and_launches_it(run_dg):
    listed = json.loads(run_dg("list", "components", "--json"))
    assert TYPE in [one["key"] for one in listed["items"]]
    run_dg("scaffold", "defs", TYPE, "orders")
    run_dg("check", "defs")
    run_dg("launch", "--assets", "orders")
    assert (published("id", "orders"), quarantined("id", "orders")) == ([1], [2, 3])


def test_its_attributes_are_the_options_and_translation_sees_the_contract(tmp_path):
    write("landing/a.csv", "id\n1\n")
    write(
        "contracts/a.yaml",
        contract_of(rules={"positive": "id > 0"}, source={"path": "../landing"}, tier="gold"),
    )
    attributes = {
        "contracts": str(tmp_path / "contracts"),
        "lake": {"root": str(tmp_path / "lake/shop"), "engine": "duckdb"},
        "key_prefix": "shop",
        "op": {"pool": "lake", "max_retries": 2},
        "fold_checks": True,
        "translation": {"group_name": "{{ contract.tier }}", "tags": {"role": "{{ role }}"}},
    }
    component = ContractProjectComponent.resolve_from_yaml(yaml.safe_dump(attributes))
    defs = component.build_defs(dg.ComponentTree.for_test().load_context)
    held = defs.resolve_assets_def(["shop", "sample_quarantine"])
    spec = held.get_asset_spec(dg.AssetKey(["shop", "sample_quarantine"]))
    assert (spec.group_name, spec.tags["role"], spec.kinds) == ("gold", "quarantine", {"duckdb", "deltalake"})
    assert (held.op.pool, held.op.retry_policy.max_retries) == ("lake", 2)
    assert launch(defs).checks["shop/sample", "rules"].passed
    assert published("id", "shop/sample") == [1]
