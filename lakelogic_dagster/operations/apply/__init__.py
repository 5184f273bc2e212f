"""Bringing stored rows in line with an edited contract: `plan` and `apply`."""
