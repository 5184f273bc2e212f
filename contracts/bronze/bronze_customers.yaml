version: 1.0.0
info:
  title: Customers as they arrive
  table_name: bronze_customers
  description: Sign-up events from the account service. A customer who changes details appears again.
  target_layer: bronze
  owner: team:accounts

source:
  type: landing
  path: ../landing/customers
  # A file that is fixed in place replaces its earlier rows.
  on_rewrite: replace

model:
  fields:
    - {name: customer_id, type: integer, required: true}
    # Silver checks the address as it was written, and masks it then.
    - {name: email, type: string, pii: true}  # lint: allow unmasked-pii
    - {name: country, type: string}
    - {name: newsletter, type: boolean}
    - {name: updated_at, type: timestamp, required: true}
