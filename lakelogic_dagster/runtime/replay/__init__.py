"""Quarantined records as child deliveries, which go the way of any load."""
