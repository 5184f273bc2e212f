"""What a run shows in the UI: metadata and check results."""
