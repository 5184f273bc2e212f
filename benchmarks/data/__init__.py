"""The files and contracts that the benchmark runs on."""
