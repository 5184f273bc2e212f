"""Evaluating a plan on an engine."""
