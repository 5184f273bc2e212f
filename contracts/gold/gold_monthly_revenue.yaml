version: 1.0.0
info:
  title: Monthly subscription revenue
  table_name: gold_monthly_revenue
  description: Revenue by each account's own calendar month, and by the plan that it had at the time.
  target_layer: gold
  owner: team:finance

source:
  type: table
  path: table:silver_invoice_lines

links:
  - {name: accounts, table: gold_account_history}

transformations:
  - sql: |
      SELECT date_trunc('month', line.created AT TIME ZONE account.time_zone) AS month,
             account.plan,
             count(DISTINCT line.invoice_id) AS invoices,
             sum(line.amount) AS revenue
      FROM source AS line
      ASOF LEFT JOIN accounts AS account
        ON line.account_id = account.account_id AND line.created >= account.effective_from
      GROUP BY ALL

model:
  fields:
    - {name: month, type: date, required: true}
    - {name: plan, type: string, required: true}
    - {name: invoices, type: integer, required: true}
    - {name: revenue, type: "decimal(12,2)", required: true, description: In euros.}
