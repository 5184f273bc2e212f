"""Quarantined records as inputs, and the corrections that apply to records."""
