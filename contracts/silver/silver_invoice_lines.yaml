version: 1.0.0
info:
  title: Subscription invoice lines
  table_name: silver_invoice_lines
  description: One row for each line of an invoice from the billing service.
  target_layer: silver
  owner: team:finance

source:
  type: landing
  path: ../landing/invoices.jsonl
  partition: {field: created, start_date: 2025-03-25, end_date: 2025-04-02}

transformations:
  - explode: {field: lines.data, output: line}
  - derive: {field: item, sql: line.item}
  - derive: {field: amount, sql: line.amount}
  - drop: {columns: [lines, line]}

model:
  fields:
    - {name: invoice_id, type: string, required: true}
    - {name: account_id, type: integer, required: true}
    - {name: created, type: timestamp, required: true}
    - {name: item, type: string, required: true}
    - {name: amount, type: "decimal(8,2)", required: true, description: In euros.}
    - {name: metadata, type: "map<string, string>", description: Whatever the sales team noted.}

quality:
  dataset_rules:
    # The billing service stopped early on the last day of the sample.
    - anomaly: {of: good_rows}
