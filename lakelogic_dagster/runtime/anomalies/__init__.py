"""`anomaly` rules: a load against the earlier ones."""
