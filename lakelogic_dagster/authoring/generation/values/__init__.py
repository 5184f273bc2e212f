"""Drawing believable values of each type."""
