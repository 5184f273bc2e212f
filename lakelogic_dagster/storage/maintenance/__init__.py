"""Compacting tables and clearing landing folders."""
