"""Relations in Spark's SQL."""
