"""What happens inside a Dagster step."""
