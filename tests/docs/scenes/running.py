"""Airflow is too heavy a dependency for one example, so its two decorators are stood in for."""

import shutil
import sys
from types import SimpleNamespace

import pytest
from support import published, write


class AirflowFailException(Exception):
    pass


class Done:
    def __init__(self, result):
        self.result = result

    def __rshift__(self, other):
        return other


def before(block, monkeypatch):
    if "airflow" in block:
        shutil.rmtree("lake")
        sdk = SimpleNamespace(
            dag=lambda schedule: lambda function: function,
            task=lambda retries: lambda function: lambda *arguments: Done(function(*arguments)),
        )
        monkeypatch.setitem(sys.modules, "airflow.sdk", sdk)
        exceptions = SimpleNamespace(AirflowFailException=AirflowFailException)
        monkeypatch.setitem(sys.modules, "airflow.sdk.exceptions", exceptions)


def after(names):
    assert published("order_id", "silver_orders") == [1001, 1002, 1003, 1005, 1008]
    assert names["main"]() == 0
    write("orders.yaml", {"version": "1", "source": {"path": "landing"}, "quarantine": {"max_ratio": 2}})
    assert names["main"]() == 2
    with pytest.raises(AirflowFailException):
        names["load"]("orders.yaml")
