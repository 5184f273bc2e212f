import shutil

from support import contract_of, write

from lakelogic_dagster import load_contract


def before(block, monkeypatch):
    if "_system.yaml" not in block:
        return
    shutil.rmtree("contracts")
    write("bronze/orders.yaml", contract_of(dataset="orders", source={"path": "{landing_root}/orders"}))
    write("gold/forecast.yaml", contract_of(dataset="forecast"))


def after(names):
    orders = load_contract("bronze/orders.yaml", environment="local")
    assert (orders.strategy, orders.source.path.endswith("data/landing/shop/orders")) == ("append", True)
