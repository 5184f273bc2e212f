"""Detecting how a file writes numbers and dates, and normalizing its cells."""
