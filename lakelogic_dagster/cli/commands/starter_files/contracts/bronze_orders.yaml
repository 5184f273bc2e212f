version: 1.0.0
info:
  table_name: bronze_orders
  description: Order exports as they arrive, typed, with each file loaded once.
  target_layer: bronze
  owner: team:data

source:
  type: landing
  path: ../landing/orders/*.csv
  # A file that is fixed in place replaces its earlier rows.
  on_rewrite: replace

model:
  fields:
    - {name: order_id, type: integer, required: true}
    - {name: ordered_on, type: date, required: true}
    - {name: status, type: string}
    - {name: amount, type: "decimal(8,2)"}
