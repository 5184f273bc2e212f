"""Tests of a contract."""
