"""The benchmark behind docs/performance.md. `make bench BENCH=--help` says how to run it."""
