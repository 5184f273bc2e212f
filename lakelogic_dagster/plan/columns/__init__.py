"""The columns of good, quarantined and removed rows."""
