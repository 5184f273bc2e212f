version: 1.0.0
info:
  title: Account history
  table_name: gold_account_history
  description: The cafés that subscribe, with one row for each period on the same plan.
  target_layer: gold
  owner: team:accounts

source:
  type: landing
  # Each export of the CRM has all accounts, as of the date in its name.
  path: ../landing/accounts/*.csv

primary_key: [account_id]

model:
  fields:
    - {name: account_id, type: integer, required: true}
    - {name: name, type: string, required: true}
    - {name: time_zone, type: string, required: true}
    - {name: plan, type: string, required: true, accepted_values: [standard, plus]}

materialization:
  strategy: scd2
  # An account that has left the export has ended.
  on_missing: delete
