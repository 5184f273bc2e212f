"""What people do to a lake besides running a contract."""
