"""A contract's rules as SQL, each under a name of its own."""
