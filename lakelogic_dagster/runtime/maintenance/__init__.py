"""Compaction and the clearing of landing folders, on request or after a run."""
