"""Reading contract files, and the project and consumer files around them."""
