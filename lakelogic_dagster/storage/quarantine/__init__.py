"""The quarantine table, and the decisions that it keeps."""
