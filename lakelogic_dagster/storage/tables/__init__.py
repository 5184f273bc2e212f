"""One table interface, and each format behind it."""
