version: 1.0.0
info:
  table_name: silver_orders
  description: The latest valid state of each order.
  target_layer: silver
  owner: team:data

source:
  type: table
  path: table:bronze_orders

primary_key: order_id

model:
  fields:
    - {name: order_id, type: integer, required: true}
    - {name: ordered_on, type: date, required: true}
    - {name: status, type: string, required: true, accepted_values: [placed, shipped, cancelled]}
    - {name: amount, type: "decimal(8,2)", required: true, min: 0}

quality:
  row_rules:
    - name: shipped_orders_are_paid
      sql: status <> 'shipped' OR amount > 0

quarantine:
  # Past this share of bad rows, nothing is published and the run fails.
  max_ratio: 0.5
