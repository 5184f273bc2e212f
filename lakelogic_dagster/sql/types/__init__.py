"""Casts, and how values are parsed, printed and ordered."""
