"""What a run found, and the gates that follow from it."""
