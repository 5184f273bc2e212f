"""One model for each section of a contract."""
