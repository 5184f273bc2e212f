"""Rewriting a relation into the operations that an engine has."""
