"""Loading the new rows of a table or a database by a column that rises."""
