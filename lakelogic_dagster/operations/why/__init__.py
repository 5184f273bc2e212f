"""Following some rows through a project, from the file that brought them to each table."""
