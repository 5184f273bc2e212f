"""Listing, exporting, correcting, replaying and discarding quarantined rows."""
