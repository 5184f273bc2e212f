"""What the file readers share: bytes, encodings, headers and keys."""
