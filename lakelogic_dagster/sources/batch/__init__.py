"""The inputs of one run as one stream of rows."""
