"""What a contract's plan asks of a generated row."""
