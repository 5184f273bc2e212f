from support import write

from lakelogic_dagster import DataProcessor


def before(block, _):
    if block.startswith("$ lakelogic loads"):
        for name, records in {"monday": "1,5\n2,900\n3,-1\n", "tuesday": "4,7\n5,8\n"}.items():
            write(f"sales/{name}.csv", "id,amount\n" + records)
            DataProcessor("sales.yaml").run_source(materialize=True)
