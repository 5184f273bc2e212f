"""Reasoning about conditions without data."""
