"""Contenders that use another library. Each runs in an environment of its own."""
