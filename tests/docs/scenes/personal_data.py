from support import contract_of, write

from lakelogic_dagster import DataProcessor


def before(block, monkeypatch):
    if block.startswith("$ lakelogic erase"):
        monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", "for the manual")
        fields = {"id": "integer", "email": {"type": "string", "pii": True}}
        write("crm/customers.yaml", contract_of(fields, dataset="customers", source={"path": "*.csv"}))
        write("crm/monday.csv", "id,email\n1,kim@example.com\nx,kim@example.com\n2,lee@example.com\n")
        write("requests.txt", "lee@example.com\n")
        DataProcessor("crm/customers.yaml").run_source(materialize=True)
