version: 1.0.0
info:
  title: Orders as they arrive
  table_name: bronze_orders
  description: The web shop's daily order exports, typed, with each file loaded once.
  target_layer: bronze
  owner: team:shop

source:
  type: landing
  path: ../landing/orders/*.csv
  load_mode: incremental
  # A file that is fixed in place replaces its earlier rows.
  on_rewrite: replace

# As soon as an export lands, and with the other contracts each morning.
schedule: {trigger: new_files, cron: "0 6 * * *"}

model:
  fields:
    - {name: order_id, type: string, required: true}
    - {name: customer_id, type: integer, required: true}
    - {name: ordered_at, type: timestamp, required: true}
    - {name: sku, type: string, required: true}
    - {name: quantity, type: integer}
    - {name: unit_price, type: "decimal(8,2)"}
    - {name: status, type: string}
    - {name: shipped_on, type: date}

quarantine:
  # More than this points to a broken export rather than to a few bad orders.
  max_ratio: 0.2

service_levels:
  row_count: {min_rows: 20, description: The shop has never had a quieter day.}

lineage:
  enabled: true
