from pathlib import Path

import pytest
from support import contract_of, published, quarantined, rows, write
from support.orchestration import definitions

from lakelogic_dagster import ContractError, LakeLogicError

LOGIC = """
import pathlib
import polars as pl

with pathlib.Path("calls").open("a") as calls:
    calls.write("x")

def run(good, links, engine, contract, factor):
    assert (engine, contract.name, links["extra"].height) == ("polars", "sample", 1)
    return pl.concat([good, links["extra"]]).with_columns(score=pl.col("id") * factor)

def same(good, links, engine, contract):
    pathlib.Path("kind").write_text(f"{engine} {type(good).__module__}")
    return good

def broken(good, **others):
    raise ValueError(f"cannot score {good}")

def forgetful(good, **others):
    pass
"""


def logic(entrypoint="run", **keys):
    return {
        "type": "python",
        "path": str(write("logic.py", LOGIC).absolute()),
        "entrypoint": entrypoint,
        **keys,
    }


def test_what_the_function_returns_is_judged_and_counted(processor):
    sample = processor(
        {"id": {"type": "integer", "min": 1}, "score": "integer!"},
        {"low": "score < 15"},
        links=[{"name": "extra", "path": str(write("extra.csv", "id\n-7\n"))}],
        external_logic=logic(engine="polars", args={"factor": 10}),
    )
    sample.run([{"id": 0}, {"id": 1}, {"id": 2}], materialize=True)
    assert (published("score"), quarantined("id")) == ([10], [-7, 0, 2])
    assert sample.last_report["counts"] == {
        "source": 3,
        "added": 1,
        "good": 1,
        "quarantined": 3,
        "removed": 0,
    }
    assert Path("calls").read_text() == "x"


def test_without_an_engine_the_function_gets_the_runs_frames(processor, engine):
    assert rows(processor(external_logic=logic("same")).run([{"id": 1}]).good) == [{"id": 1}]
    told, module = Path("kind").read_text().split()
    assert told == engine
    assert engine in module


def test_loading_imports_nothing():
    definitions(contract_of(source={"path": "in"}, external_logic=logic()))
    assert not Path("calls").exists()


@pytest.mark.parametrize(
    ("keys", "error", "mentions"),
    [
        ({"entrypoint": "broken"}, LakeLogicError, r"logic.py:\d+: broken\(\) raised ValueError. Nothing"),
        ({"entrypoint": "forgetful"}, LakeLogicError, "returned nothing"),
        ({"entrypoint": "sane"}, ContractError, "Did you mean 'same'"),
        ({"path": "gone.py"}, ContractError, "gone.py"),
        ({"handles_output": True}, ContractError, "handles_output"),
        ({"type": "notebook"}, ContractError, "python"),
    ],
)
@pytest.mark.parametrize("engine", ["polars"])
def test_logic_that_fails_is_named_without_personal_data(processor, keys, error, mentions):
    with pytest.raises(error, match=mentions):
        processor({"email": {"type": "string", "pii": True}}, external_logic={**logic(), **keys}).run(
            [{"email": "kim@x"}]
        )
