"""Removing a person from a lake, so that no file holds the value and no later load brings it back."""
