"""What a write asks of a plan: its mode, and the queries that fold changes into a table."""
