"""Deciding a load: which deliveries to read, and which to drop. Nothing here writes."""
