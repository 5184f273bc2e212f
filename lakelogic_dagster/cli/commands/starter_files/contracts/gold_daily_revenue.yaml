version: 1.0.0
info:
  table_name: gold_daily_revenue
  description: Orders and revenue per day, without cancelled orders.
  target_layer: gold
  owner: team:data

source:
  type: table
  path: table:silver_orders

transformations:
  - sql: |
      SELECT ordered_on, count(*) AS orders, sum(amount) AS revenue
      FROM source
      WHERE status <> 'cancelled'
      GROUP BY ordered_on

model:
  fields:
    - {name: ordered_on, type: date, required: true}
    - {name: orders, type: integer, required: true}
    - {name: revenue, type: "decimal(12,2)", required: true}
