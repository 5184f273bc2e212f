"""Faults of a contract that show only when its sections are read together."""
