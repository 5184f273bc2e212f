"""Finding files, and handing each to the reader of its format."""
