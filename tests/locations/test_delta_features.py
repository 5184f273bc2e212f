"""Tables as other writers make them. Where `deltalake` cannot, their logs are edited here."""

import base64
import contextlib
import json
import string
import struct
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from support import column, contract_of

from lakelogic_dagster import DataProcessor, StorageError

ID = {"id": "integer"}


@contextlib.contextmanager
def log_of(data):
    write_deltalake("sales", pa.table(data))
    (log,) = Path("sales/_delta_log").glob("*.json")
    actions = {key: value for line in log.read_text().splitlines() for key, value in json.loads(line).items()}
    yield actions
    log.write_text("\n".join(json.dumps({key: value}) for key, value in actions.items()))


def test_mapped_columns_have_their_logical_names(processor):
    mapping = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "physical"}
    field = {"name": "id", "type": "long", "nullable": True, "metadata": mapping}
    with log_of({"physical": [1, 2]}) as actions:
        actions["protocol"] = {"minReaderVersion": 2, "minWriterVersion": 5}
        actions["metaData"]["schemaString"] = json.dumps({"type": "struct", "fields": [field]})
        actions["metaData"]["configuration"] = {
            "delta.columnMapping.mode": "name",
            "delta.columnMapping.maxColumnId": "1",
        }
    assert column(processor(ID).run_source("sales").good, "id") == [1, 2]


def test_rows_are_numbered_across_the_files_of_a_table(processor):
    for ids in ([1, -1], [-2, 2]):
        write_deltalake("sales", pa.table({"id": ids}), mode="append")
    bad = processor({"id": {"type": "integer", "min": 1}}).run_source("sales").bad
    assert (column(bad, "id"), column(bad, "_lakelogic_row")) == ([-1, -2], [2, 3])


def z85(content):
    alphabet = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
    return "".join(alphabet[digit - 33] for digit in base64.a85encode(content).replace(b"z", b"!!!!!"))


def test_rows_under_a_deletion_vector_are_left_out_and_such_a_table_is_not_written():
    # Delta's magic number, then a 64-bit roaring bitmap of the positions 1 and 2.
    vector = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 2)
    with log_of({"id": [10, 11, 12, 13]}) as actions:
        features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("deletionVectors",))
        actions["protocol"] = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
        inline = {
            "storageType": "i",
            "pathOrInlineDv": z85(vector),
            "sizeInBytes": len(vector),
            "cardinality": 2,
        }
        actions["add"]["deletionVector"] = inline
    processor = DataProcessor(contract_of(ID))
    assert column(processor.run_source("sales").good, "id") == [10, 13]
    with pytest.raises(StorageError, match="deletionVectors"):
        processor.run([{"id": 1}], materialize=True, materialize_target="sales")
