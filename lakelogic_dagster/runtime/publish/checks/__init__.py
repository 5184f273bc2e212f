"""Checks on the table as a commit would leave it."""
