"""Between Python values, JSON and Arrow columns."""
